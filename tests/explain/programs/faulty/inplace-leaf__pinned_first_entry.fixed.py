"""The repaired twin of pinned_first_entry."""

import torch
from torch import nn

torch.manual_seed(0)


class Curve(nn.Module):
    def __init__(self):
        super().__init__()
        self.knots = nn.Parameter(torch.randn(6))

    def forward(self):
        knots = self.knots.view(2, 3).clone()
        knots[0, 0] = 0.0
        return knots.square().sum()


Curve()().backward()
