"""A long simulation logs each step, and one backward pass uses all of it."""

import torch
from torch import nn

torch.manual_seed(0)
drag = nn.Parameter(torch.tensor(0.1))
optimizer = torch.optim.SGD([drag], lr=0.001)


def simulate():
    speed, log = torch.tensor(1.0), []
    for _ in range(150):
        speed = speed - 0.01 * drag * speed
        log.append(speed.item())
    return speed


simulate().square().backward()
optimizer.step()
final = simulate().item()
