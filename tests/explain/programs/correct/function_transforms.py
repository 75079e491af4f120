"""Per-sample gradients, Jacobians, forward mode and gradcheck."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(3, 2)
weights = {name: p.detach() for name, p in model.named_parameters()}


def loss(weights, x):
    return torch.func.functional_call(model, weights, x).tanh().sum()


x = torch.randn(5, 3)
per_sample = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(weights, x)
torch.func.vmap(torch.func.jacrev(model))(x).square().sum().backward()
_, pull = torch.func.vjp(torch.sin, x)
(pulled,) = pull(x)
_, pushed = torch.func.jvp(torch.cos, (x,), (x,))
jacobian = torch.autograd.functional.jacobian(model, x, vectorize=True)
hessian = torch.autograd.functional.hessian(lambda v: v.exp().sum(), x[0])
assert torch.autograd.gradcheck(torch.tanh, x.double().requires_grad_())
assert torch.autograd.gradgradcheck(torch.tanh, x.double().requires_grad_())
