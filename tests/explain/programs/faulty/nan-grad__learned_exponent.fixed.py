"""The repaired twin of learned_exponent."""

import torch
from torch import nn

torch.manual_seed(0)
power = nn.Parameter(torch.tensor(1.5))
x = torch.tensor([-1.0, 2.0])
raised = x.clamp_min(1e-6) ** power
torch.where(x > 0, raised, 0.0).sum().backward()
