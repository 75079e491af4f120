"""The repaired twin of input_normalised."""

import torch

torch.manual_seed(0)


def standardise(image):
    return (image - 0.5) / 0.2


standardise(torch.rand(3, requires_grad=True)).sum().backward()
