"""The repaired twin of alias_made_early."""

import torch
from torch import nn

torch.manual_seed(0)
gain = nn.Parameter(torch.ones(3))
raw = gain.data
for step in range(12):
    loss = (gain.square() * torch.randn(3)).sum()
    loss.backward()
    if step == 9:
        raw[0] = 5.0
