"""Say in a few characters what a tensor holds."""

import math

import torch
from torch import Tensor

from gradschool import internals
from gradschool.graphs.snapshot import Values

_FEW = 4


def summarise(tensor: Tensor, few: int = _FEW) -> Values:
    """All the numbers if there are at most `few`, else the norm or a count of the non-finite."""
    if tensor.layout != torch.strided and not tensor.is_nested:
        parts = internals.sparse_parts(tensor)
        if not parts:
            return Values("")
        stored = summarise(parts[0], few=0)
        return Values(f"sparse, {stored.text}", stored.finite)
    if not internals.has_values(tensor):
        return Values("")
    try:
        return _summarise_dense(tensor.detach(), few)
    except (RuntimeError, TypeError):  # storage-only dtypes have next to no operations
        return Values("")


def _summarise_dense(tensor: Tensor, few: int) -> Values:
    count = tensor.numel()
    if count == 0:
        return Values("empty")
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if count <= few and tensor.dim() <= 3:
        text = _listed(tensor.tolist())
        return Values(text, finite="nan" not in text and "inf" not in text)
    sizes = tensor.abs()
    largest = float(sizes.max())
    if not math.isfinite(largest):
        nans = int(tensor.isnan().sum())
        infinities = count - nans - int(tensor.isfinite().sum())
        counts = [f"{n} {word}" for n, word in ((nans, "nan"), (infinities, "inf")) if n]
        return Values(f"{', '.join(counts)} of {count}", finite=False)
    first = tensor[(0,) * tensor.dim()]
    if bool((tensor == first).all()):
        return Values(f"all {_listed(first.item())}")
    # Scaled first, so that an exploding or vanishing gradient does not overflow when squared.
    return Values(f"norm {float(torch.linalg.vector_norm(sizes / largest)) * largest:.3g}")


def _listed(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_listed, value))}]"
    if isinstance(value, complex):
        return f"{value:.3g}"
    return f"{value + 0.0:.4g}" if isinstance(value, float) else str(value)
