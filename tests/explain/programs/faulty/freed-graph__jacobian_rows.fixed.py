"""The repaired twin of jacobian_rows."""

import torch

torch.manual_seed(0)
x = torch.randn(3, requires_grad=True)
y = x.exp() * x.sum()
rows = []
for i in range(3):
    rows.append(torch.autograd.grad(y[i], x, retain_graph=True)[0])
