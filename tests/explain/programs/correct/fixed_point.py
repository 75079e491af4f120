"""An equilibrium layer solves without a graph, and differentiates in a hook."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(3, 3)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.05)


def solve(x):
    z = torch.zeros_like(x)
    with torch.no_grad():
        for _ in range(8):
            z = (layer(z) + x).tanh()
    z = (layer(z) + x).tanh()
    start = z.detach().requires_grad_()
    image = (layer(start) + x).tanh()

    def implicit(grad):
        g = grad
        for _ in range(6):
            g = torch.autograd.grad(image, start, g, retain_graph=True)[0] + grad
        return g

    z.register_hook(implicit)
    return z


for _ in range(6):
    optimizer.zero_grad()
    solve(torch.randn(4, 3)).square().mean().backward()
    optimizer.step()
