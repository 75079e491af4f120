"""The repaired twin of labels_refilled."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
disc = nn.Sequential(nn.Linear(2, 1), nn.Sigmoid())
label = torch.ones(4, 1)
real_loss = F.binary_cross_entropy(disc(torch.randn(4, 2)), label)
label = torch.zeros(4, 1)
fake_loss = F.binary_cross_entropy(disc(torch.randn(4, 2)), label)
(real_loss + fake_loss).backward()
