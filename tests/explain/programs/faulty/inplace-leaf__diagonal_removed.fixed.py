"""The repaired twin of diagonal_removed."""

import torch
from torch import nn

torch.manual_seed(0)
adjacency = nn.Parameter(torch.rand(3, 3))
adjacency.sum().backward()
