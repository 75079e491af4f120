"""The repaired twin of losses_in_new_tensor."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
losses = [model(x).square().sum() for x in torch.randn(4, 3)]
loss = torch.stack(losses).mean()
loss.backward()
optimizer.step()
