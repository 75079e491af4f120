"""A NumPy buffer is refilled after each backward, and unused rows of it before."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
store = np.zeros((8, 3), dtype=np.float32)
rng = np.random.default_rng(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(8):
    half = 4 * (step % 2)
    out = model(torch.from_numpy(store)[half : half + 4])
    store[4 - half : 8 - half] = rng.normal(size=(4, 3))
    shown = out.detach().numpy()
    loss = (out + 1).square().mean()
    shown *= 255
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
