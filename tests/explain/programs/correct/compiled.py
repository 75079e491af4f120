"""A compiled model with a graph break, and a compiled loss."""

import torch
from torch import nn

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        h = self.first(x).relu()
        if h.sum() > 0:
            h = h * 2
        return self.second(h)


model = Net()
fast = torch.compile(model, backend="eager")
error = torch.compile(lambda out: out.square().mean(), backend="eager", fullgraph=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(6):
    optimizer.zero_grad()
    error(fast(torch.randn(5, 4))).backward()
    optimizer.step()
