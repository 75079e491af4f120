"""Trains a probe on a frozen encoder."""

import torch
from torch import nn

torch.manual_seed(0)
encoder, head = nn.Linear(4, 8).requires_grad_(False), nn.Linear(8, 1)
with torch.no_grad():
    features = encoder(torch.randn(16, 4))
head(features).square().mean().backward()
