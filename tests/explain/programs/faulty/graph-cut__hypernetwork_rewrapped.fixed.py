"""The repaired twin of hypernetwork_rewrapped."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
hyper, layer = nn.Linear(2, 4), nn.Linear(4, 1)
optimizer = torch.optim.SGD(hyper.parameters(), lr=0.1)
for _ in range(3):
    generated = hyper(torch.randn(1, 2))
    out = F.linear(torch.randn(5, 4), generated, layer.bias)
    out.square().mean().backward()
    optimizer.step()
