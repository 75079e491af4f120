"""`causal_dot` on the CPU."""

import numpy as np
from torch import Tensor, from_numpy

from gradschool.kernels.cpu_launch import Array, as_array, jit, launch


def forward(x: Tensor, w: Tensor) -> Tensor:
    weights = as_array(w)
    batch, n, _ = weights.shape
    y = np.empty((batch, n), weights.dtype)
    launch(_forward, batch, 0.2 * n * n, as_array(x), weights, y)
    return from_numpy(y)


def backward(w: Tensor, y: Tensor, grad: Tensor, needs_w: bool) -> tuple[Tensor, Tensor]:
    weights = as_array(w)
    batch, n, _ = weights.shape
    grad_x = np.empty(batch, weights.dtype)
    grad_w = np.empty((batch if needs_w else 0, n, n), weights.dtype)
    launch(_backward, batch, 0.5 * n * n, weights, as_array(y), as_array(grad), grad_x, grad_w)
    return from_numpy(grad_x), from_numpy(grad_w)


@jit
def _forward(start: int, stop: int, x: Array, w: Array, y: Array) -> None:
    for s in range(start, stop):
        y[s, 0] = x[s]
        for i in range(1, y.shape[1]):
            total = y.dtype.type(0)
            for j in range(i):
                total += w[s, i, j] * y[s, j]
            y[s, i] = total


@jit
def _backward(
    start: int, stop: int, w: Array, y: Array, grad: Array, grad_x: Array, grad_w: Array
) -> None:
    n = y.shape[1]
    for s in range(start, stop):
        g = grad[s].copy()
        for i in range(n - 1, -1, -1):
            for j in range(i):
                g[j] += w[s, i, j] * g[i]
            if len(grad_w):
                for j in range(n):
                    grad_w[s, i, j] = g[i] * y[s, j] if j < i else 0
        grad_x[s] = g[0]
