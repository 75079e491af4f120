"""The repaired twin of loss_never_reset."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loss = 0
for _ in range(3):
    error = model(torch.randn(5, 4)).square().mean()
    loss = error
    loss.backward()
    optimizer.step()
