"""The repaired twin of slice_in_optimizer."""

import torch
from torch import nn

torch.manual_seed(0)
table = nn.Embedding(10, 3)
new_rows = table.weight
optimizer = torch.optim.SGD([new_rows], lr=0.1)
