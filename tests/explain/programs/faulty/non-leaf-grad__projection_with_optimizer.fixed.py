"""The repaired twin of projection_with_optimizer."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
latent = torch.randn(4, requires_grad=True)
optimizer = torch.optim.SGD([latent], lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    (latent - 1).square().sum().backward()
    print(latent.grad)
    optimizer.step()
    latent.data = F.normalize(latent.data, dim=0)
