"""The repaired twin of slice_scaled_in_place."""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Linear(3, 3)
scale = torch.ones(8)
out = net(torch.randn(8, 3))
out[:, 0] *= scale
scale = scale + 1
out.sum().backward()
