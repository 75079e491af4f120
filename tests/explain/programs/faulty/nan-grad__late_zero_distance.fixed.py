"""The repaired twin of late_zero_distance."""

import torch

torch.manual_seed(0)
w = torch.tensor(15.0, requires_grad=True)
optimizer = torch.optim.SGD([w], lr=0.5)
for _ in range(35):
    optimizer.zero_grad()
    loss = w.abs()
    loss.backward()
    optimizer.step()
