"""The program tries an in-place update, catches the refusal and falls back."""

import torch

torch.manual_seed(0)
w = torch.zeros(3, requires_grad=True)
try:
    w += 1
except RuntimeError:
    with torch.no_grad():
        w += 1
for _ in range(3):
    w.square().sum().backward()
    with torch.no_grad():
        w -= 0.1 * w.grad
    w.grad = None
