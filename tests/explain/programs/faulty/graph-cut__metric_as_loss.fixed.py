"""The repaired twin of metric_as_loss."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def correlation(out, y):
    return torch.corrcoef(torch.cat([out, y], dim=1).T)[0, 1]


for _ in range(3):
    out, y = model(torch.randn(6, 3)), torch.randn(6, 1)
    loss = F.mse_loss(out, y) + 0.5 * (1 - correlation(out, y))
    loss.backward()
    optimizer.step()
