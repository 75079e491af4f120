"""The repaired twin of function_overwrites_input."""

import torch
from torch import nn

torch.manual_seed(0)


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clamp(-0.5, 0.5)

    @staticmethod
    def backward(ctx, grad):
        return grad


Clip.apply(nn.Linear(3, 3)(torch.randn(2, 3)).tanh()).sum().backward()
