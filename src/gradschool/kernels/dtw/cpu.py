"""`soft_dtw` on the CPU."""

import numpy as np
from torch import Tensor, from_numpy

from gradschool.kernels.cpu_launch import Array, as_array, jit, launch


def forward(cost: Tensor, gamma: float) -> Tensor:
    return forward_backward(cost, gamma)[0]


def forward_backward(cost: Tensor, gamma: float) -> tuple[Tensor, Tensor]:
    costs = as_array(cost)
    batch, n, m = costs.shape
    value, alignment = np.empty(batch, costs.dtype), np.empty_like(costs)
    launch(_sweeps, batch, 5 * n * m, costs, gamma, value, alignment)
    return from_numpy(value), from_numpy(alignment)


@jit
def _sweeps(start: int, stop: int, cost: Array, gamma: float, value: Array, out: Array) -> None:
    _, n, m = cost.shape
    for s in range(start, stop):
        r, shares = np.full((n + 1, m + 1), np.inf), np.zeros((n, m, 3))
        r[0, 0] = 0
        for i in range(n):
            for j in range(m):
                before = r[i, j + 1], r[i + 1, j], r[i, j]
                low = min(before)
                if np.isnan(before[0]) or np.isnan(before[1]) or np.isnan(before[2]):
                    low = np.nan
                if not np.isinf(low):
                    total = 0.0
                    for k in range(3):
                        shares[i, j, k] = np.exp((low - before[k]) / gamma)
                        total += shares[i, j, k]
                    for k in range(3):
                        shares[i, j, k] /= total
                    low -= gamma * np.log(total)
                r[i + 1, j + 1] = cost[s, i, j] + low
        value[s] = r[n, m]
        e = np.zeros((n + 1, m + 1))
        e[n, m] = 1
        for i in range(n - 1, -1, -1):
            for j in range(m - 1, -1, -1):
                out[s, i, j] = flow = e[i + 1, j + 1]
                e[i, j + 1] += flow * shares[i, j, 0]
                e[i + 1, j] += flow * shares[i, j, 1]
                e[i, j] += flow * shares[i, j, 2]
