"""`kinematic_chain` on the CPU."""

import numpy as np
from torch import Tensor, from_numpy

from gradschool.kernels.cpu_launch import Array, as_array, jit, launch


def forward(theta: Tensor, axes: Tensor, offsets: Tensor) -> Tensor:
    angles = as_array(theta)
    batch, joints = angles.shape
    frames = np.empty((batch, joints, 4, 4), angles.dtype)
    launch(_forward, batch, 15 * joints, angles, as_array(axes), as_array(offsets), frames)
    return from_numpy(frames)


def backward(theta: Tensor, axes: Tensor, offsets: Tensor, frames: Tensor, grad: Tensor) -> Tensor:
    angles = as_array(theta)
    batch, joints = angles.shape
    grad_theta = np.empty_like(angles)
    inputs = angles, as_array(axes), as_array(offsets), as_array(frames), as_array(grad)
    launch(_backward, batch, 20 * joints, *inputs, grad_theta)
    return from_numpy(grad_theta)


@jit
def _forward(start: int, stop: int, theta: Array, axes: Array, offsets: Array, out: Array) -> None:
    for s in range(start, stop):
        frame = np.eye(4)
        for j in range(theta.shape[1]):
            frame = _product(frame, _link(theta[s, j], axes[j], offsets[j]))
            for r in range(4):
                for c in range(4):
                    out[s, j, r, c] = frame[r, c]


@jit
def _backward(
    start: int,
    stop: int,
    theta: Array,
    axes: Array,
    offsets: Array,
    frames: Array,
    grad: Array,
    grad_theta: Array,
) -> None:
    for s in range(start, stop):
        g = np.zeros((4, 4))
        for j in range(theta.shape[1] - 1, -1, -1):
            g = g + grad[s, j]
            grad_theta[s, j] = (g * _product(frames[s, j], _cross_matrix(axes[j]))).sum()
            g = _product(g, _link(theta[s, j], axes[j], offsets[j]).T)


@jit
def _link(angle: float, axis: Array, offset: Array) -> Array:
    k = _cross_matrix(axis)
    return _product(offset, np.eye(4) + np.sin(angle) * k + (1 - np.cos(angle)) * _product(k, k))


@jit
def _cross_matrix(axis: Array) -> Array:
    length = np.sqrt((axis * axis).sum())
    k = np.zeros((4, 4))
    if length != 0:
        for i in range(3):
            k[(i + 2) % 3, (i + 1) % 3] = axis[i] / length
            k[(i + 1) % 3, (i + 2) % 3] = -axis[i] / length
    return k


@jit
def _product(a: Array, b: Array) -> Array:
    out = np.zeros((4, 4))
    for r in range(4):
        for k in range(4):
            for c in range(4):
                out[r, c] += a[r, k] * b[k, c]
    return out
