"""A step is skipped when a batch fails, and gradients are cleaned by a hook."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model.weight.register_hook(torch.nan_to_num)
for width in (3, 2, 3, 2, 3):
    try:
        x = torch.randn(4, width)
        x[0] = 0
        loss = model(x).square().sqrt().sum()
    except RuntimeError:
        continue
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
