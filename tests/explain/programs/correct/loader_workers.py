"""Batches come from a worker process, and the model is traced afterwards."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
data = torch.utils.data.TensorDataset(torch.randn(24, 4), torch.randn(24, 1))
model = nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters(), fused=True)
if __name__ == "__main__":
    for x, y in torch.utils.data.DataLoader(data, batch_size=4, shuffle=True, num_workers=1):
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()
    traced = torch.jit.trace(model, x)
    traced(x).sum().backward()
