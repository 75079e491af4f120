"""The repaired twin of filled_by_item."""

import torch
from torch import nn

torch.manual_seed(0)
theta, bias = nn.Parameter(torch.tensor([0.1, 0.2])), nn.Parameter(torch.zeros(2))
optimizer = torch.optim.SGD([theta, bias], lr=0.1)
for _ in range(3):
    matrix = torch.eye(2)
    for i in range(2):
        matrix[i, 1 - i] = theta[i]
    (torch.randn(4, 2) @ matrix + bias).square().mean().backward()
    optimizer.step()
