"""The repaired twin of cached_embeddings."""

import torch
from torch import nn

torch.manual_seed(0)
table, head = nn.Embedding(5, 3), nn.Linear(3, 1)
optimizer = torch.optim.Adam([*table.parameters(), *head.parameters()])
vectors = table.weight
for _ in range(3):
    head(vectors[torch.tensor([0, 2])]).sum().backward()
    optimizer.step()
    table.weight.data.clamp_(-3, 3)
