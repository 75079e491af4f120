"""The repaired twin of hook_without_copy."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(4, 4)
with torch.autograd.graph.save_on_cpu():
    h = layer(torch.randn(3, 4)).tanh()
    h = h + 1
h.sum().backward()
