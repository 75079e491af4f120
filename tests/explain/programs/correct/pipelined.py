"""Forward passes run ahead of their backward passes, and task gradients are mixed."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 6))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    waiting = []
    for batch in torch.randn(8, 3, 4):
        waiting.append(model(batch).square().mean())
    for loss in waiting:
        loss.backward()
    optimizer.step()
    tasks = model(torch.randn(3, 4)).square().mean(0)
    grads = [torch.autograd.grad(t, model[0].weight, retain_graph=True)[0] for t in tasks]
    optimizer.zero_grad()
    model[0].weight.grad = torch.stack(grads).mean(0)
    optimizer.step()
