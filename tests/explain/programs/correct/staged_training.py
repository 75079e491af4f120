"""A backbone is held still by no_grad at first, and a split backward trains it later."""

import torch
from torch import nn

torch.manual_seed(0)
body, head = nn.Linear(4, 4), nn.Linear(4, 1)
optimizer = torch.optim.Adam([*body.parameters(), *head.parameters()])
for step in range(8):
    optimizer.zero_grad()
    with torch.set_grad_enabled(step >= 5):
        h = body(torch.randn(5, 4))
    boundary = h.detach().requires_grad_()
    head(boundary).square().mean().backward()
    if h.requires_grad:
        h.backward(boundary.grad)
    optimizer.step()
