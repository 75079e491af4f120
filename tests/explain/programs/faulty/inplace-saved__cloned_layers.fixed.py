"""The repaired twin of cloned_layers."""

import copy

import torch
from torch import nn

torch.manual_seed(0)


def make_block():
    return nn.Sequential(
        nn.Linear(4, 4),
        nn.Tanh(),
        nn.Dropout(0.5),
    )


block = make_block()
model = nn.Sequential(*(copy.deepcopy(block) for _ in range(2)))
model(torch.randn(3, 4)).sum().backward()
