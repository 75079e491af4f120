"""The repaired twin of never_required."""

import torch

torch.manual_seed(0)
x = torch.randn(5, 3)
w = torch.zeros(3, requires_grad=True)
(x @ w - 1).square().mean().backward()
print(w.grad)
