"""The repaired twin of detach_shares_counter."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(5, 1)


def accuracy(probs, labels):
    guess = probs.detach().clone()
    guess[guess >= 0.5] = 1
    guess[guess < 0.5] = 0
    return (guess == labels).float().mean()


x, y = torch.randn(9, 5), torch.ones(9, 1)
probs = model(x).sigmoid()
loss = F.binary_cross_entropy(probs, y)
accuracy(probs, y)
loss.backward()
