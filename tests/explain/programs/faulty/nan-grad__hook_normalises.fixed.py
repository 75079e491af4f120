"""The repaired twin of hook_normalises."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(3, 2)


def unit(grad):
    return F.normalize(grad, dim=1)


h = layer(torch.randn(2, 3))
h.register_hook(unit)
h[0].sum().backward()
