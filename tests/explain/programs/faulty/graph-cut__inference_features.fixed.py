"""The repaired twin of inference_features."""

import torch
from torch import nn

torch.manual_seed(0)
body, head = nn.Linear(3, 3), nn.Linear(3, 1)
with torch.no_grad():
    features = body(torch.randn(4, 3))
head(features).sum().backward()
