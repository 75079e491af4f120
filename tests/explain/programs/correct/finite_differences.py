"""A gradient is checked by nudging weights through .data after backward."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1)).double()
x = torch.randn(3, 2).double()


def loss():
    return model(x).square().sum()


loss().backward()
for p in model.parameters():
    flat = p.data.view(-1)
    for i in range(len(flat)):
        flat[i] += 1e-6
        up = loss()
        flat[i] -= 2e-6
        down = loss()
        flat[i] += 1e-6
        assert abs((up - down) / 2e-6 - p.grad.view(-1)[i]) < 1e-6
