"""The repaired twin of haversine."""

import torch

torch.manual_seed(0)
place = torch.tensor([0.3, 0.5], requires_grad=True)
known = torch.tensor([0.3, 0.9])
h = torch.sin((place - known) / 2) ** 2
root = (h + 1e-12).sqrt()
torch.asin(root).sum().backward()
