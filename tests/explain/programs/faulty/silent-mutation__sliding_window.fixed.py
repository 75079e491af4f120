"""The repaired twin of sliding_window."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
window = np.zeros(4, dtype=np.float32)
loss = 0
for reading in np.linspace(1, 2, 6):
    window[:-1] = window[1:]
    window[-1] = reading
    x = torch.tensor(window)
    loss = loss + model(x).square().sum()
loss.backward()
