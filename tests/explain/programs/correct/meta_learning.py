"""MAML, first and second order, with adaptation at test time."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.Adam(model.parameters())


def error(weights, x):
    return F.mse_loss(torch.func.functional_call(model, weights, x), x.sin())


def adapt(second_order):
    weights = dict(model.named_parameters())
    for _ in range(6):
        loss = error(weights, torch.randn(5, 1))
        grads = torch.autograd.grad(loss, list(weights.values()), create_graph=second_order)
        weights = {k: w - 0.1 * g for (k, w), g in zip(weights.items(), grads, strict=True)}
    return error(weights, torch.randn(5, 1))


for second_order in (True, False, False):
    total = 0
    for _ in range(5):
        total = total + adapt(second_order)
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
score = adapt(False).item()
