"""A hand-written optimizer, a step inside backward, and gradients set by hand."""

import copy

import torch
from torch import nn

torch.manual_seed(0)


class Momentum(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {})

    def step(self):
        for p in self.param_groups[0]["params"]:
            if p.grad is not None:
                velocity = self.state[p].setdefault("velocity", torch.zeros_like(p))
                p.data.sub_(velocity.mul_(0.9).add_(p.grad.data), alpha=0.01)


model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = Momentum(model.parameters())
for _ in range(5):
    learner = copy.deepcopy(model)
    inner = torch.optim.SGD(learner.parameters(), lr=0.1)
    for _ in range(3):
        inner.zero_grad()
        learner(torch.randn(5, 4)).square().mean().backward()
        inner.step()
    for p, q in zip(model.parameters(), learner.parameters(), strict=True):
        p.grad = (p - q).detach()
    optimizer.step()
steppers = {p: torch.optim.SGD([p], lr=0.1) for p in model.parameters()}


def step_now(p):
    steppers[p].step()
    steppers[p].zero_grad()


for p in model.parameters():
    p.register_post_accumulate_grad_hook(step_now)
for _ in range(5):
    model(torch.randn(5, 4)).square().mean().backward()
