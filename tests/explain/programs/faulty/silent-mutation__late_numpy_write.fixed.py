"""The repaired twin of late_numpy_write."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
weights = np.ones(4, dtype=np.float32)
model = nn.Linear(3, 1)
for step in range(30):
    loss = (model(torch.randn(4, 3)).squeeze(1) * torch.from_numpy(weights)).mean()
    if step == 20:
        weights = weights * 0.5
    loss.backward()
