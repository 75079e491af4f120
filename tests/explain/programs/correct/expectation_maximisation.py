"""A mixture whose responsibilities are constants, and whose bound includes their entropy."""

import torch
from torch import nn

torch.manual_seed(0)
means = nn.Parameter(torch.randn(3))
optimizer = torch.optim.Adam([means], lr=0.1)
x = torch.randn(20, 1)
for _ in range(6):
    log_joint = -(x - means).square()
    shares = log_joint.softmax(1).detach()
    bound = (shares * log_joint).sum() - (shares * shares.log()).sum()
    optimizer.zero_grad()
    (-bound).backward()
    optimizer.step()
