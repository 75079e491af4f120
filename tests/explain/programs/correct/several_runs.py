"""Several models are trained in turn, and the last loss of each is kept."""

import torch
from torch import nn

torch.manual_seed(0)


def train(rate):
    model = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(torch.randn(5, 4)).square().mean()
        loss.backward()
        optimizer.step()
    return model, loss


results = {}
for rate in (0.01, 0.02, 0.03, 0.05, 0.1, 0.2):
    results[rate] = train(rate)
x = torch.randn(5, 4)
votes = []
for model, _ in results.values():
    votes.append(model(x))
