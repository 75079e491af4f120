"""A Lagrange multiplier, balanced losses and a value reported with a constant added."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 2)
multiplier = nn.Parameter(torch.tensor(0.5))
optimizer, dual = torch.optim.SGD(model.parameters(), lr=0.1), torch.optim.SGD([multiplier], lr=0.1)
for _ in range(6):
    out = model(torch.randn(5, 4))
    fit, violation = out.square().mean(), out.mean() - 1
    loss = fit / (fit.item() + 1e-8) + multiplier.item() * violation + fit / fit.detach()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    dual.zero_grad()
    (-multiplier * violation.detach()).backward()
    dual.step()
