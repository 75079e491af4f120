"""`causal_dot` in plain torch."""

import torch
from torch import Tensor


def causal_dot(x: Tensor, w: Tensor) -> Tensor:
    """x `(...)` and w `(..., n, n)` give y `(..., n)`."""
    y = x[..., None]
    for i, row in enumerate(w.unbind(-2)):
        # Row 0 is an empty sum. It is still computed, so that w has a gradient when n is 1.
        total = (row[..., :i] * y[..., :i]).sum(-1, keepdim=True)
        y = torch.cat([y, total], -1) if i else y + total
    return y
