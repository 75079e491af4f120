"""The repaired twin of normalise_by_own_norm."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(6, 4)


def embed(x):
    features = model(x)
    features = features / features.norm(dim=1, keepdim=True)
    return features


embed(torch.randn(8, 6)).sum().backward()
