"""The repaired twin of root_in_place."""

import torch

torch.manual_seed(0)
x = torch.zeros(4, requires_grad=True)
y = x * 2
y[:2].add_(1e-6)
y.sum().backward()
