"""The repaired twin of logsumexp_of_nothing."""

import torch

torch.manual_seed(0)
scores = torch.randn(2, 3, requires_grad=True)
penalty = torch.tensor([[0.0], [-1e9]])
totals = torch.logsumexp(scores + penalty, dim=1)
totals[:1].sum().backward()
