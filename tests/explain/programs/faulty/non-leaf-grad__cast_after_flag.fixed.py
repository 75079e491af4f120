"""The repaired twin of cast_after_flag."""

import torch

torch.manual_seed(0)
latent = torch.randn(1, 8).double().requires_grad_()
optimizer = torch.optim.Adam([latent])
latent.square().sum().backward()
optimizer.step()
