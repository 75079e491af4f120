"""Saliency, activation maps and integrated gradients on a model with an optimizer."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3))
seen = {}


def keep(module, args, out):
    seen["hidden"] = out
    out.retain_grad()


model[1].register_forward_hook(keep)
model[2].register_full_backward_hook(lambda module, gin, gout: seen.update(grad=gout[0]))
x, slopes = torch.randn(1, 4), []
for share in torch.linspace(0, 1, 12):
    point = (share * x).requires_grad_()
    model.zero_grad()
    model(point)[0, 1].backward()
    slopes.append(point.grad + seen["hidden"].grad.mean())
attribution = torch.stack(slopes).mean(0)
