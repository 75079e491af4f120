"""The repaired twin of momentum_by_hand."""

import torch
from torch import nn

torch.manual_seed(0)


class Plain(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for p in self.param_groups[0]["params"]:
            p.add_(p.grad, alpha=-0.1)


model = nn.Linear(3, 1)
model(torch.randn(2, 3)).sum().backward()
Plain(model.parameters(), {}).step()
