"""Both kinds of checkpoint, with dropout and batch norm inside."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
stem = nn.Linear(4, 8)
blocks = nn.ModuleList(
    nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU(True), nn.Dropout(0.2))
    for _ in range(4)
)
optimizer = torch.optim.SGD([*stem.parameters(), *blocks.parameters()], lr=0.1)
for reentrant in [True, False] * 4:
    h = stem(torch.randn(6, 4))
    for block in blocks:
        h = h + checkpoint(block, h, use_reentrant=reentrant)
    optimizer.zero_grad()
    h.square().mean().backward()
    optimizer.step()
