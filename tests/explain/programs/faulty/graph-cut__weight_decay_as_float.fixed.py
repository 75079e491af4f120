"""The repaired twin of weight_decay_as_float."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    penalty = 0.0
    for p in model.parameters():
        penalty += p.abs().sum()
    loss = model(torch.randn(5, 4)).square().mean() + 0.1 * penalty
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
