"""The repaired twin of fully_masked_row."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(3, 3)
blocked = torch.tensor([[False, True, False], [True, True, True]])
scores = layer(torch.randn(2, 3)).masked_fill(blocked, -1e9)
weights = scores.softmax(dim=1)
weights.nan_to_num().square().sum().backward()
