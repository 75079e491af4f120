"""Two factors are fitted in turn, each with the other's penalty as a constant in the objective."""

import torch

torch.manual_seed(0)
u, v = torch.randn(4, 2, requires_grad=True), torch.randn(2, 4, requires_grad=True)
optimizers = torch.optim.SGD([u], lr=0.01), torch.optim.SGD([v], lr=0.01)


def objective(u, v):
    return (u @ v - 1).square().sum() + u.square().sum() + v.square().sum()


for step in range(8):
    loss = objective(u, v.detach()) if step % 2 == 0 else objective(u.detach(), v)
    optimizers[step % 2].zero_grad()
    loss.backward()
    optimizers[step % 2].step()
