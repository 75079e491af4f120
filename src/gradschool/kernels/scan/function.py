"""`linear_scan` as a `torch.autograd.Function`."""

from typing import Any

import torch
from torch import Tensor

from gradschool.kernels.arguments import floating, fold, matching, unfold
from gradschool.kernels.dispatch import differentiable, is_batched, kernel, needs_torch_operations
from gradschool.kernels.scan import reference


def linear_scan(a: Tensor, b: Tensor, h0: Tensor | None = None) -> Tensor:
    """Run `h[t] = a[t] * h[t-1] + b[t]` along the last dimension.

    Args:
        a: the factors, `(..., T)`.
        b: the terms, `(..., T)`.
        h0: the state before the first step, `(...)`; zero if left out.

    Returns:
        h, `(..., T)`.

    Raises:
        TypeError: unless all are float32 tensors or all float64.
        ValueError: for a wrong shape or device. Shapes do not broadcast; use `expand`.

    >>> linear_scan(torch.full((3,), 0.5), torch.ones(3))
    tensor([1.0000, 1.5000, 1.7500])
    """
    a = floating("a", a)
    shape = tuple(a.shape)
    if not shape:
        raise ValueError("a must have shape (..., T), got ()")
    batch = shape[:-1]
    b = matching("b", b, shape, "a", a)
    h0 = a.new_zeros(batch) if h0 is None else matching("h0", h0, batch, "a", a)
    return unfold(_apply(fold(a, batch), fold(b, batch), fold(h0, batch)), batch)


@kernel
def forward(a: Tensor, b: Tensor, h0: Tensor) -> Tensor:
    """a and b `(B, T)` and h0 `(B,)` give h `(B, T)`."""
    return a.new_empty(a.shape)


@kernel
def backward(
    a: Tensor, h0: Tensor, h: Tensor, grad: Tensor, needs_a: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return grad_a `(B, T)`, which is `(0, T)` unless `needs_a`, grad_b and grad_h0."""
    batch, steps = a.shape
    return a.new_empty(batch if needs_a else 0, steps), a.new_empty(a.shape), a.new_empty(batch)


class LinearScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, h0: Tensor) -> Tensor:
        h = forward(a, b, h0)
        ctx.save_for_backward(a, h0, h)
        return h

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        a, h0, h = ctx.saved_tensors
        needs_a = ctx.needs_input_grad[0]
        adjoint = _differentiable_backward if needs_torch_operations(grad) else backward
        grad_a, grad_b, grad_h0 = adjoint(a, h0, h, grad, needs_a)
        return grad_a if needs_a else None, grad_b, grad_h0


def _differentiable_backward(
    a: Tensor, h0: Tensor, h: Tensor, grad: Tensor, needs_a: bool
) -> tuple[Tensor | None, Tensor, Tensor]:
    scan = reference.linear_scan if is_batched(grad) else linear_scan
    a_next = torch.cat([a, a.new_zeros(len(a), 1)], 1)[:, 1:]
    h_previous = torch.cat([h0[:, None], h], 1)[:, :-1]
    g = scan(a_next.flip(1), grad.flip(1)).flip(1)
    first = min(1, a.shape[1])  # A scan of no steps has no first one.
    return g * h_previous if needs_a else None, g, (g.narrow(1, 0, first) * a[:, :first]).sum(1)


_apply = differentiable(LinearScan, reference.linear_scan)
