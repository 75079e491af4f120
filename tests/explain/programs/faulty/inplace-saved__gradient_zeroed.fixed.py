"""The repaired twin of gradient_zeroed."""

import torch

torch.manual_seed(0)
w = torch.randn(3, requires_grad=True)
optimizer = torch.optim.SGD([w], lr=0.1)
w.square().sum().backward()
alignment = (w * w.grad).sum()
optimizer.zero_grad()
alignment.backward()
