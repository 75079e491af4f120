"""The repaired twin of flag_after_forward."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 2)
x = torch.randn(1, 3)
x.requires_grad_()
score = model(x).max()
score.backward()
print(x.grad.abs())
