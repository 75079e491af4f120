"""The repaired twin of generator_refills."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)


def batches(rng):
    block = np.empty((128, 64), dtype=np.float32)
    for _ in range(3):
        block = block.copy()
        rng.standard_normal(out=block, dtype=np.float32)
        yield torch.from_numpy(block)


model = nn.Linear(64, 1)
sum(model(x).mean() for x in batches(np.random.default_rng(0))).backward()
