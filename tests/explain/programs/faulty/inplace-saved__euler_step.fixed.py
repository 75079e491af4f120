"""The repaired twin of euler_step."""

import torch
from torch import nn

torch.manual_seed(0)
stiffness = nn.Parameter(torch.tensor(2.0))
position, velocity = torch.ones(2), torch.zeros(2)
for _ in range(100):
    force = -stiffness * position
    velocity += 0.01 * force
    position = position + 0.01 * velocity
position.square().sum().backward()
