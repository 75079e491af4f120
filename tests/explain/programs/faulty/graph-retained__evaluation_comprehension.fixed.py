"""The repaired twin of evaluation_comprehension."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
outputs = [model(x).detach() for x in torch.randn(30, 4, 3)]
print(torch.cat(outputs).mean().item())
