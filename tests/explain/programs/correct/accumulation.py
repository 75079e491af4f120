"""Gradients accumulated by summed losses, by repeated backward, and with a kept graph."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
total = 0
for step in range(1, 28):
    total = total + model(torch.randn(5, 4)).square().mean()
    if step % 8 == 0:
        total.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        total = 0
for _ in range(3):
    shown = 0
    for batch in torch.randn(8, 5, 4):
        loss = model(batch).square().mean() / 8
        loss.backward()
        shown = shown + loss.detach()
    optimizer.step()
out = model(torch.randn(9, 4))
for row in out:
    row.sum().backward(retain_graph=True)
