"""The repaired twin of scaled_init_with_optimizer."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
raw = nn.Parameter(torch.randn(3))
optimizer = torch.optim.SGD([raw], lr=0.1)


def predict(x):
    settings["weights"] = F.softplus(raw)
    return x @ settings["weights"]


settings = {}
for _ in range(3):
    predict(torch.randn(4, 3)).square().mean().backward()
    optimizer.step()
