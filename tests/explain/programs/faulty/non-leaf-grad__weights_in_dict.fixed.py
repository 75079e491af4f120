"""The repaired twin of weights_in_dict."""

import torch

torch.manual_seed(0)
params = {"w": torch.randn(3, 1, requires_grad=True), "b": torch.zeros(1, requires_grad=True)}
params["w"].data *= 0.1
(torch.randn(4, 3) @ params["w"] + params["b"]).sum().backward()
print({name: p.grad.norm() for name, p in params.items()})
