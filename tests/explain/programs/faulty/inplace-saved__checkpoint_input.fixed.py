"""The repaired twin of checkpoint_input."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
first, block = nn.Linear(3, 3), nn.Sequential(nn.Linear(3, 3), nn.Tanh())
h = first(torch.randn(2, 3))
h = h + checkpoint(block, h, use_reentrant=False)
h.sum().backward()
