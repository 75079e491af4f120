"""The repaired twin of exp_in_unused_branch."""

import torch
from torch import nn

torch.manual_seed(0)
scale = nn.Parameter(torch.tensor(100.0))
x = scale * torch.tensor([-0.01, 0.02, 3.0])
grown = torch.exp(x.clamp_max(20))
torch.where(x > 20, x, torch.log1p(grown)).sum().backward()
