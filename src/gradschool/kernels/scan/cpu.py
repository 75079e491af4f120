"""`linear_scan` on the CPU."""

import numpy as np
from torch import Tensor, from_numpy

from gradschool.kernels.cpu_launch import Array, as_array, as_upstream, index, jit, launch


def forward(a: Tensor, b: Tensor, h0: Tensor) -> Tensor:
    factors = as_array(a)
    batch, steps = factors.shape
    h = np.empty_like(factors)
    launch(_forward, batch, steps, factors, as_array(b), as_array(h0), h)
    return from_numpy(h)


def backward(
    a: Tensor, h0: Tensor, h: Tensor, grad: Tensor, needs_a: bool
) -> tuple[Tensor, Tensor, Tensor]:
    factors = as_array(a)
    batch, steps = factors.shape
    grad_a = np.empty((batch if needs_a else 0, steps), factors.dtype)
    grad_b = np.empty_like(factors)
    grad_h0 = np.empty(batch, factors.dtype)
    inputs = factors, as_array(h0), as_array(h), as_upstream(grad)
    launch(_backward, batch, 2 * steps, *inputs, grad_a, grad_b, grad_h0)
    return from_numpy(grad_a), from_numpy(grad_b), from_numpy(grad_h0)


@jit
def _forward(start: int, stop: int, a: Array, b: Array, h0: Array, h: Array) -> None:
    for s in range(start, stop):
        state = h0[s]
        for t in range(a.shape[1]):
            state = a[s, t] * state + b[s, t]
            h[s, t] = state


@jit
def _backward(
    start: int,
    stop: int,
    a: Array,
    h0: Array,
    h: Array,
    grad: Array,
    grad_a: Array,
    grad_b: Array,
    grad_h0: Array,
) -> None:
    last = a.shape[1] - 1
    for s in range(start, stop):
        upstream = grad[min(s, len(grad) - 1)]
        g = grad_b[s, last] = upstream[last]
        for t in range(last - 1, -1, -1):
            g = grad_b[s, index(t)] = upstream[index(t)] + a[s, index(t + 1)] * g
        grad_h0[s] = g * a[s, 0]
        # No step of this waits for another, so in a loop of its own it gets SIMD.
        if len(grad_a):
            grad_a[s, 0] = g * h0[s]
            for t in range(last):
                grad_a[s, t + 1] = grad_b[s, t + 1] * h[s, t]
