"""The repaired twin of cosine_by_hand."""

import torch

torch.manual_seed(0)
v = torch.zeros(2, 3, requires_grad=True)
length = v.norm(dim=1, keepdim=True)
((v / (length + 1e-8)) @ torch.ones(3)).sum().backward()
