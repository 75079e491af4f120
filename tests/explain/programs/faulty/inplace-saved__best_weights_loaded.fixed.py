"""The repaired twin of best_weights_loaded."""

import copy

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
best = copy.deepcopy(model.state_dict())
model.load_state_dict(best)
loss = model(torch.randn(6, 4)).square().mean()
loss.backward()
