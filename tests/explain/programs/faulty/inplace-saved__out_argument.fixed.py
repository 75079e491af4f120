"""The repaired twin of out_argument."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(3, 1)
noise = torch.empty(4, 3)
losses = []
for _ in range(3):
    noise = torch.randn(4, 3)
    losses.append(layer(noise).mean())
sum(losses).backward()
