"""The repaired twin of retained_too_late."""

import torch
from torch import nn

torch.manual_seed(0)
hidden = nn.Linear(3, 3)(torch.randn(2, 3))
hidden.retain_grad()
hidden.square().sum().backward()
print(hidden.grad.norm())
