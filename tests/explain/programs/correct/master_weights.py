"""Half-precision working weights, with gradients copied to full-precision masters."""

import torch
from torch import nn

torch.manual_seed(0)
working = nn.Linear(3, 1).bfloat16()
masters = [p.detach().float().requires_grad_() for p in working.parameters()]
optimizer = torch.optim.Adam(masters)
for _ in range(5):
    working.zero_grad()
    working(torch.randn(4, 3).bfloat16()).float().square().mean().backward()
    for master, p in zip(masters, working.parameters(), strict=True):
        master.grad = p.grad.float()
    optimizer.step()
    for master, p in zip(masters, working.parameters(), strict=True):
        p.data.copy_(master)
