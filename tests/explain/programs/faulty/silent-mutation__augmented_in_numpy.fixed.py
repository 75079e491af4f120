"""The repaired twin of augmented_in_numpy."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
image = np.random.default_rng(0).random((1, 1, 4, 4), dtype=np.float32)
conv = nn.Conv2d(1, 1, 3)


def augment(array):
    array = array.copy()
    array[..., :2] = 0
    return array


first = conv(torch.from_numpy(image))
second = conv(torch.from_numpy(augment(image)))
(first - second).square().mean().backward()
