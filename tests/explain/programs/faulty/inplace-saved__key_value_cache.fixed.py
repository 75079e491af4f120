"""The repaired twin of key_value_cache."""

import torch
from torch import nn

torch.manual_seed(0)
project = nn.Linear(3, 3)
cache = torch.zeros(4, 3)
loss = 0
for t, token in enumerate(torch.randn(4, 3)):
    cache = cache.clone()
    cache.index_copy_(0, torch.tensor([t]), project(token)[None])
    loss = loss + (cache[: t + 1] @ project(token)).logsumexp(0)
loss.backward()
