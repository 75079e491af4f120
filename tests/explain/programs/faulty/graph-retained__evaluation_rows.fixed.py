"""The repaired twin of evaluation_rows."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 2)
table = torch.zeros(12, 4, 2)
for i, x in enumerate(torch.randn(12, 4, 3)):
    table[i] = model(x).detach()
