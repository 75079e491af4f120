"""A likelihood whose constant comes from a frozen prior and from data statistics."""

import torch
from torch import nn

torch.manual_seed(0)
flow = nn.Linear(2, 2)
prior_scale = nn.Parameter(torch.ones(()), requires_grad=False)
optimizer = torch.optim.Adam([prior_scale, *flow.parameters()])
for _ in range(4):
    x = torch.randn(6, 2)
    z = flow(x) / prior_scale
    loss = 0.5 * z.square().mean() - flow.weight.slogdet()[1] + prior_scale.log() + x.std().log()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
