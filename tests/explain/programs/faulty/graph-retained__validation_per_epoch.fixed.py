"""The repaired twin of validation_per_epoch."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def validate():
    return model(torch.ones(4, 3)).square().mean()


curve = []
for _ in range(8):
    for x in torch.randn(5, 4, 3):
        model(x).square().mean().backward()
        optimizer.step()
    score = validate()
    curve += [score.item()]
