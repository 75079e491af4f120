"""The repaired twin of loss_scaled_in_place."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 2)
loss = torch.dist(model(torch.randn(4, 3)), torch.ones(4, 2))
loss = loss / 4
loss.backward()
