"""The repaired twin of clipping_by_hand."""

import torch
from torch import nn

torch.manual_seed(0)
raw = [torch.randn(3, requires_grad=True) for _ in range(2)]
weights = raw
sum(w.square().sum() for w in weights).backward()
nn.utils.clip_grad_norm_(weights, 1.0)
