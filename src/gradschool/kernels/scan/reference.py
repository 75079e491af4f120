"""`linear_scan` in plain torch."""

import torch
from torch import Tensor


def linear_scan(a: Tensor, b: Tensor, h0: Tensor | None = None) -> Tensor:
    """a and b `(..., T)` and h0 `(...)` give h `(..., T)`."""
    h = a.new_zeros(a.shape[:-1]) if h0 is None else h0
    if a.shape[-1] == 0:  # There is nothing to stack, but the result still belongs in the graph.
        return a * h[..., None] + b
    steps = []
    for a_t, b_t in zip(a.unbind(-1), b.unbind(-1), strict=True):
        h = a_t * h + b_t
        steps.append(h)
    return torch.stack(steps, -1)
