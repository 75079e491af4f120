"""The repaired twin of labels_shuffled."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
labels = np.arange(12) % 3
model = nn.Linear(4, 3)
loss = F.cross_entropy(model(torch.randn(12, 4)), torch.from_numpy(labels))
labels = np.random.default_rng(0).permutation(labels)
loss.backward()
