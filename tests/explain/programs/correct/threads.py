"""Backward runs on other threads, and the step on this one."""

import threading

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def work(x, goal):
    (model(x) - goal).square().mean().backward()


for _ in range(6):
    optimizer.zero_grad()
    x = torch.randn(5, 4)
    for target, args in ((work, (x, model(x).detach() + 1)), (model(x).sum().backward, ())):
        thread = threading.Thread(target=target, args=args)
        thread.start()
        thread.join()
    work(x, 0)
    optimizer.step()
