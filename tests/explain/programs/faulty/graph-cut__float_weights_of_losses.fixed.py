"""The repaired twin of float_weights_of_losses."""

import torch
from torch import nn

torch.manual_seed(0)
model, log_var = nn.Linear(3, 2), nn.Parameter(torch.zeros(2))
optimizer = torch.optim.Adam([log_var, *model.parameters()])
for _ in range(3):
    errors = model(torch.randn(4, 3)).square().mean(0)
    weights = [torch.exp(-v) for v in log_var]
    loss = sum(w * e for w, e in zip(weights, errors, strict=True))
    loss.backward()
    optimizer.step()
