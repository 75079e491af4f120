"""The repaired twin of saliency_rebound."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Flatten(), nn.Linear(12, 3))


def saliency(image):
    image = image.unsqueeze(0)
    image = (image - 0.5) / 0.25
    image.requires_grad_()
    model(image).max().backward()
    return image.grad.abs()


saliency(torch.rand(3, 2, 2))
