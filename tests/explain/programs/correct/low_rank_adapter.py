"""Adapters on a frozen layer, one of them zero at first, with rounded frozen weights."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
base = nn.Linear(4, 4).requires_grad_(False)
base.weight.data = (base.weight.data * 8).round() / 8
down, up = nn.Parameter(torch.randn(4, 2)), nn.Parameter(torch.zeros(2, 4))
optimizer = torch.optim.AdamW([down, up, *base.parameters()])
for _ in range(5):
    x = torch.randn(5, 4)
    out = base(x) + x @ down @ up
    with torch.no_grad():
        reference = base(x)
    fraction = out - out.floor()
    optimizer.zero_grad()
    (F.mse_loss(out, reference + 1) + fraction.mean()).backward()
    optimizer.step()
