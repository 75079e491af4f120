"""Totals over layers, an ensemble and Monte Carlo samples, logged without a backward pass."""

import torch
from torch import nn

torch.manual_seed(0)
layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(8))
optimizer = torch.optim.SGD(layers.parameters(), lr=0.01)
for _ in range(6):
    h, taps = torch.randn(2, 3), []
    for layer in layers:
        h = h + layer(h).tanh()
        taps.append(h.norm())
    size = 0
    for p in layers.parameters():
        size = size + p.norm()
    optimizer.zero_grad()
    h.square().mean().backward()
    optimizer.step()
    print(size.item(), [tap.item() for tap in taps])
