"""The repaired twin of decorated_helper."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)


def predict(x):
    return model(x).squeeze(1)


F.mse_loss(predict(torch.randn(5, 4)), torch.ones(5)).backward()
