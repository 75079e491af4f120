"""A physics-informed network with second derivatives, trained by L-BFGS."""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 1))
x = torch.linspace(0, 1, 9)[:, None].requires_grad_()
optimizer = torch.optim.LBFGS(net.parameters(), max_iter=6, line_search_fn="strong_wolfe")


def closure():
    optimizer.zero_grad()
    u = net(x)
    (du,) = torch.autograd.grad(u.sum(), x, create_graph=True)
    (ddu,) = torch.autograd.grad(du.sum(), x, create_graph=True)
    loss = (ddu + u).square().mean() + (u[0] - 1).square().sum()
    loss.backward()
    return loss


for _ in range(3):
    optimizer.step(closure)
