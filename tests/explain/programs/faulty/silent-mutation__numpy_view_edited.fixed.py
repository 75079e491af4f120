"""The repaired twin of numpy_view_edited."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)


def to_image(activation):
    pixels = activation.detach().numpy().copy()
    top = pixels.max()
    pixels *= 255 / top
    return pixels.astype(np.uint8)


h = model(torch.randn(4, 4)).sigmoid()
to_image(h)
h.sum().backward()
