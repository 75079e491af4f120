"""`linear_scan` on the CPU.

Each step waits for the one before, which leaves the processor idle for most of a multiply-add. So
the loops take two sequences at a time, `s` and `u`, and the steps of one fill the other's waits.
"""

import numpy as np
from torch import Tensor, from_numpy

from gradschool.kernels.cpu_launch import Array, as_array, as_upstream, index, inline, jit, launch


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
    for first in range(start, stop, 2):
        s, u = _pair(first, stop)
        h_s, h_u = h0[s], h0[u]
        for t in range(a.shape[1]):
            h_s = h[s, t] = a[s, t] * h_s + b[s, t]
            h_u = h[u, t] = a[u, t] * h_u + b[u, t]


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
    for first in range(start, stop, 2):
        s, u = _pair(first, stop)
        # An expanded upstream gradient arrives as the one row that all the sequences share.
        grad_s, grad_u = grad[s % index(len(grad))], grad[u % index(len(grad))]
        g_s = grad_b[s, last] = grad_s[last]
        g_u = grad_b[u, last] = grad_u[last]
        for step in range(last, 0, -1):
            t, later = index(step - 1), index(step)
            g_s = grad_b[s, t] = grad_s[t] + a[s, later] * g_s
            g_u = grad_b[u, t] = grad_u[t] + a[u, later] * g_u
        for row in range(first, min(first + 2, stop)):
            grad_h0[row] = grad_b[row, 0] * a[row, 0]
            # No step of this waits for another, so in a loop of its own it gets SIMD.
            if len(grad_a):
                grad_a[row, 0] = grad_b[row, 0] * h0[row]
                for k in range(last):
                    grad_a[row, k + 1] = grad_b[row, k + 1] * h[row, k]


@inline
def _pair(first: int, stop: int) -> tuple[np.uintp, np.uintp]:
    """A sequence and the next. The odd one out is paired with itself, and computed twice."""
    return index(first), index(min(first + 1, stop - 1))
