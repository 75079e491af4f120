"""The repaired twin of relu_on_optimised_input."""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(
    nn.ReLU(),
    nn.Linear(8, 2),
)
image = torch.randn(1, 8, requires_grad=True)
net(image).sum().backward()
