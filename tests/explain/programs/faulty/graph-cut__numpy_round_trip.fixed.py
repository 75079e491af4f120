"""The repaired twin of numpy_round_trip."""

import torch
from torch import nn

torch.manual_seed(0)
encoder, head = nn.Linear(6, 6), nn.Linear(6, 1)
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)


def smooth(h):
    return h.cumsum(dim=1) / 6


for _ in range(3):
    optimizer.zero_grad()
    head(smooth(encoder(torch.randn(4, 6)))).square().mean().backward()
    optimizer.step()
