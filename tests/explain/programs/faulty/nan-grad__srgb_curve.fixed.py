"""The repaired twin of srgb_curve."""

import torch

torch.manual_seed(0)
colour = torch.tensor([-0.1, 0.5], requires_grad=True)
low = 12.92 * colour
high = 1.055 * colour.clamp_min(0.003).pow(1 / 2.4) - 0.055
torch.where(colour < 0.003, low, high).mean().backward()
