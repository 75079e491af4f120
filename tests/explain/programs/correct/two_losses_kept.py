"""Two losses share a kept graph, and the previous loss is watched for convergence."""

import torch
from torch import nn

torch.manual_seed(0)
trunk, heads = nn.Linear(3, 3), nn.ModuleList(nn.Linear(3, 1) for _ in range(6))
optimizer = torch.optim.SGD([*trunk.parameters(), *heads.parameters()], lr=0.01)
latest, previous = {}, None
for step in range(14):
    h = trunk(torch.randn(4, 3)).tanh()
    task = step % 6
    latest[task] = loss = heads[task](h).square().mean()
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    h.abs().mean().backward()
    optimizer.step()
    change = None if previous is None else (loss - previous).abs()
    previous = loss
