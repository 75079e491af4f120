"""The repaired twin of repeated_eigenvalues."""

import torch

torch.manual_seed(0)
scale = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
values, vectors = torch.linalg.eigh(torch.diag(scale))
(vectors * torch.randn(3, 3)).sum().backward()
