"""The repaired twin of evaluation_flag_inverted."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 1)


def run(phase):
    with torch.set_grad_enabled(phase == "train"):
        loss = model(torch.randn(2, 3)).sum()
    if phase == "train":
        loss.backward()


run("val")
run("train")
