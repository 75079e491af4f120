"""The repaired twin of buffer_requires_grad."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(3, 2)
outputs = torch.zeros(4, 2)
for i in range(4):
    outputs[i] = layer(torch.randn(3))
outputs.sum().backward()
