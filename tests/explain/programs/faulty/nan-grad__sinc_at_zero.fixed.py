"""The repaired twin of sinc_at_zero."""

import math

import torch

torch.manual_seed(0)
rotation = torch.zeros(2, 3, requires_grad=True)
angle = rotation.norm(dim=1)
ratio = torch.sinc(angle / math.pi)
ratio[angle == 0] = 1.0
(ratio + rotation.sum(1)).sum().backward()
