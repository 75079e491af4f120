"""The repaired twin of indexed_grad."""

import torch

torch.manual_seed(0)
table = torch.randn(4, 3, requires_grad=True)
table.square().sum().backward()
print(table.grad[0].norm())
