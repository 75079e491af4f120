"""The repaired twin of functional_inplace."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(3, 3)
scale = layer(torch.randn(2, 3)).exp()
capped = F.hardtanh(scale, 0.0, 2.0)
capped.sum().backward()
