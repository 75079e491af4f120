"""Layers are trained one at a time, and a total of detached losses joins the last."""

import torch
from torch import nn

torch.manual_seed(0)
layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(6))
optimizer = torch.optim.SGD(layers.parameters(), lr=0.01)
for _ in range(5):
    h, total = torch.randn(5, 4), 0
    optimizer.zero_grad()
    for layer in layers:
        h = layer(h.detach()).relu()
        total = h.square().mean() + (total.detach() if torch.is_tensor(total) else 0)
        total.backward()
    optimizer.step()
