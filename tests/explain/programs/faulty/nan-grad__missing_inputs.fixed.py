"""The repaired twin of missing_inputs."""

import math

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(2, 1)
x = torch.tensor([[1.0, 2.0], [math.nan, 1.0]])
out = model(x.nan_to_num())
out[~x.isnan().any(1)].sum().backward()
