"""The repaired twin of computed_in_init."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(4, 3))

    def forward(self, x):
        return x @ F.normalize(self.table, dim=1).T


model = Scorer()
for _ in range(3):
    model(torch.randn(2, 3)).sum().backward()
