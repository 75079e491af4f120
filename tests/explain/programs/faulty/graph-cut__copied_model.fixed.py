"""The repaired twin of copied_model."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    learner = model
    learner(torch.randn(4, 3)).square().mean().backward()
    optimizer.step()
