"""The repaired twin of embedding_max_norm."""

import torch
from torch import nn

torch.manual_seed(0)
table = nn.Embedding(10, 4)
query = torch.randn(3, 4, requires_grad=True)
scores = query @ table.weight.T
rows = table(torch.tensor([1, 2, 3]))
(scores.sum() + rows.sum()).backward()
