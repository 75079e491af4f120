"""The repaired twin of cloned_input."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 2)


def attack(x):
    adversarial = x.detach().clone().requires_grad_()
    model(adversarial).sum().backward()
    return x + 0.1 * adversarial.grad.sign()


attack(nn.Embedding(4, 3)(torch.tensor([1, 2])))
