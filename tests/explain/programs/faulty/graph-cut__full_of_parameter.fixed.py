"""The repaired twin of full_of_parameter."""

import torch
from torch import nn

torch.manual_seed(0)
level, slope = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.tensor(1.0))
optimizer = torch.optim.SGD([level, slope], lr=0.1)
for _ in range(3):
    base = level.expand(4)
    (base + slope * torch.randn(4)).square().mean().backward()
    optimizer.step()
