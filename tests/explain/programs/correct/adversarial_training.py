"""Projected gradient attacks, sharpness-aware steps and a window of recent losses."""

from collections import deque

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
recent = deque(maxlen=5)
for _ in range(9):
    x, y = torch.randn(6, 4), torch.randint(2, (6,))
    attack = x.clone()
    for _ in range(5):
        attack.requires_grad_()
        (slope,) = torch.autograd.grad(F.cross_entropy(model(attack), y), attack)
        attack = (attack.detach() + 0.01 * slope.sign()).clamp(x - 0.1, x + 0.1)
    optimizer.zero_grad()
    F.cross_entropy(model(attack), y).backward()
    nudges = [0.05 * p.grad for p in model.parameters()]
    for p, nudge in zip(model.parameters(), nudges, strict=True):
        p.data.add_(nudge)
    loss = F.cross_entropy(model(attack), y)
    loss.backward()
    for p, nudge in zip(model.parameters(), nudges, strict=True):
        p.data.sub_(nudge)
    optimizer.step()
    recent.append(loss)
