"""The repaired twin of forward_outside_loop."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    prediction = model(torch.randn(4, 3))
    loss = prediction.square().mean()
    loss.backward()
    optimizer.step()
