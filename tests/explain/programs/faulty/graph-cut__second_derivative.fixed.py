"""The repaired twin of second_derivative."""

import torch

torch.manual_seed(0)
x = torch.linspace(0, 1, 5, requires_grad=True)
(dy,) = torch.autograd.grad(x.sin().sum(), x, create_graph=True)
(ddy,) = torch.autograd.grad(dy.sum(), x)
