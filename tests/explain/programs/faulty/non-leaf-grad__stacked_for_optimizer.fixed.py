"""The repaired twin of stacked_for_optimizer."""

import torch

torch.manual_seed(0)
a, b = torch.ones((), requires_grad=True), torch.ones((), requires_grad=True)
theta = torch.ones(2, requires_grad=True)


def fit(params):
    return torch.optim.LBFGS(params)


fit([theta])
