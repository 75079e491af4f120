"""The repaired twin of sigmoid_by_hand."""

import torch

torch.manual_seed(0)
x = torch.tensor([-200.0, 1.0], requires_grad=True)
e = torch.exp(-x.clamp_min(-50))
(1 / (1 + e)).sum().backward()
