"""Tied weights set after the optimizer exists, and a second optimizer for a new head."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.ModuleDict({"table": nn.Embedding(5, 3), "head": nn.Linear(3, 5)})
optimizer = torch.optim.Adam(model.parameters())
model.head.weight = model.table.weight
for _ in range(3):
    optimizer.zero_grad()
    model.head(model.table(torch.arange(5))).logsumexp(1).sum().backward()
    optimizer.step()
model.head = nn.Linear(3, 2)
optimizer = torch.optim.Adam(model.head.parameters())
for _ in range(3):
    optimizer.zero_grad()
    with torch.no_grad():
        features = model.table(torch.arange(5))
    model.head(features).sum().backward()
    optimizer.step()
