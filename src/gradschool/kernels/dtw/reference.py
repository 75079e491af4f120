"""`soft_dtw` in plain torch, an anti-diagonal at a time."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def soft_dtw(cost: Tensor, gamma: float = 1.0) -> Tensor:
    """cost `(..., n, m)` gives a value `(...)`."""
    *batch, n, m = cost.shape
    # Element i of an anti-diagonal is its cell in row i of R, or inf if it has none.
    older = pad(cost.new_zeros(*batch, 1), (0, n), value=torch.inf)
    old = torch.full_like(older, torch.inf)
    mirrored = cost.flip(-1)
    for d in range(n + m - 1):
        top, end = max(0, d - m + 1), min(n, d + 1)
        before = [old[..., top:end], old[..., top + 1 : end + 1], older[..., top:end]]
        cells = mirrored.diagonal(m - 1 - d, -2, -1) + _softmin(torch.stack(before), gamma)
        older, old = old, pad(cells, (top + 1, n - end), value=torch.inf)
    return old[..., n]


def _softmin(r: Tensor, gamma: float) -> Tensor:
    # The result does not depend on which constant is subtracted, so it needs no gradient.
    low = r.detach().amin(0)
    gaps = torch.where(low.isinf(), 0, low - r)
    return low - gamma * (gaps / gamma).exp().sum(0).log()
