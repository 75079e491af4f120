"""The repaired twin of create_graph_accumulates."""

import torch

torch.manual_seed(0)
w = torch.randn(3, requires_grad=True)
for _ in range(10):
    w.pow(4).sum().backward()
    w.data -= 0.001 * w.grad.data
