"""The repaired twin of mask_softmax_output."""

import torch
from torch import nn

torch.manual_seed(0)
project = nn.Linear(4, 4)
x = torch.randn(5, 4)
weights = (project(x) @ x.T).softmax(dim=-1)
diagonal = weights.diagonal()
weights = weights - diagonal.diag()
(weights @ x).square().mean().backward()
