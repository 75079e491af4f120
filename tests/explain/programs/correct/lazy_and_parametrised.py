"""Lazy modules, parametrisations and complex numbers."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.LazyLinear(4), nn.RReLU(), nn.Linear(4, 4), nn.InstanceNorm1d(3))
nn.utils.parametrizations.orthogonal(model[2])
model(torch.randn(2, 3, 5))
phase = torch.randn(3, dtype=torch.cfloat, requires_grad=True)
optimizer = torch.optim.Adam([phase, *model.parameters()])
for _ in range(6):
    optimizer.zero_grad()
    spectrum = torch.fft.rfft(model(torch.randn(2, 3, 5))) * phase
    spectrum.abs().mean().backward()
    optimizer.step()
