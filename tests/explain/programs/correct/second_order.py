"""Hessian-vector products, and backward(create_graph=True) cleared on each step."""

import torch

torch.manual_seed(0)
w = torch.randn(4, requires_grad=True)
for _ in range(8):
    w.pow(4).sum().backward(create_graph=True)
    v = torch.randn(4)
    for _ in range(6):
        (v,) = torch.autograd.grad(w.grad @ v, w, retain_graph=True)
        v = v / v.norm()
    with torch.no_grad():
        w -= 0.01 * w.grad
    w.grad = None
