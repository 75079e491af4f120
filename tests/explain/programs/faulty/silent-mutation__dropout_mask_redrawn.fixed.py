"""The repaired twin of dropout_mask_redrawn."""

import torch
from torch import nn

torch.manual_seed(0)
cell = nn.Linear(3, 3)
mask = torch.ones(2, 3)
h = torch.randn(2, 3)
for _ in range(4):
    mask = torch.empty(2, 3).bernoulli_(0.5)
    h = cell(h) * mask
h.sum().backward()
