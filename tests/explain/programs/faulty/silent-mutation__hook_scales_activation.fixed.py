"""The repaired twin of hook_scales_activation."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(3, 3)
h = layer(torch.randn(2, 3)).tanh()


def importance(grad):
    print((h.data * grad).sum())


h.register_hook(importance)
h.square().sum().backward()
