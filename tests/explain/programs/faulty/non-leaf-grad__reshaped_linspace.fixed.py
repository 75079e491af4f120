"""The repaired twin of reshaped_linspace."""

import torch
from torch import nn

torch.manual_seed(0)
x = torch.linspace(0, 1, 5).reshape(-1, 1).requires_grad_()
nn.Linear(1, 1)(x).sum().backward()
print(x.grad.shape)
