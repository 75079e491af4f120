"""The repaired twin of learned_rate_first_order."""

import torch
from torch import nn

torch.manual_seed(0)
w, rate = nn.Parameter(torch.randn(3)), nn.Parameter(torch.tensor(0.1))
optimizer = torch.optim.Adam([w, rate])
for _ in range(3):
    fast = w.clone()
    (slope,) = torch.autograd.grad(fast.square().sum(), fast)
    fast = fast - rate * slope
    (fast - 1).square().sum().backward()
    optimizer.step()
