"""The repaired twin of flat_view_clamped."""

import torch
from torch import nn

torch.manual_seed(0)
probs = nn.Linear(3, 3)(torch.randn(2, 3)).softmax(1)
flat = probs.view(-1)
flat = flat.clamp(min=1e-3)
flat.log().sum().backward()
