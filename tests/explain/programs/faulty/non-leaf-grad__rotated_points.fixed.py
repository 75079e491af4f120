"""The repaired twin of rotated_points."""

import math

import torch
from torch import nn

torch.manual_seed(0)


def rotate(points, angle):
    c, s = math.cos(angle), math.sin(angle)
    return points @ torch.tensor([[c, -s], [s, c]])


points = torch.randn(6, 2, requires_grad=True)
rotated = rotate(points, 0.4)
nn.Linear(2, 1)(points).sum().backward()
print(points.grad)
