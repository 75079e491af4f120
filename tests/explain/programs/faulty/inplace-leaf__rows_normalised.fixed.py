"""The repaired twin of rows_normalised."""

import torch
from torch import nn

torch.manual_seed(0)
table = nn.Embedding(4, 3)
for row in table.weight.data:
    row /= row.norm()
