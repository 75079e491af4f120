"""Compile the CPU loops, hand them arrays, and share a batch among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]

# Waking a thread takes tens of microseconds, so it must have more than that to do.
_NANOSECONDS_PER_THREAD = 200_000


def jit(function: Callable[..., Any], reorder: bool = False) -> Callable[..., Any]:
    """Compile `function` on first use, to run without the GIL, and keep the result on disk."""
    # Never fastmath=True, which lets the compiler assume that NaN and inf do not occur.
    fastmath = {"contract", "reassoc"} if reorder else {"contract"}
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install folder nor the user's cache can be written.
        return numba.njit(**options)(function)


def as_array(tensor: torch.Tensor) -> Array:
    """A contiguous array, copied only if need be: SIMD needs to know that the stride is 1."""
    return np.ascontiguousarray(tensor.numpy(force=True))


def launch(loop: Callable[..., None], batch: int, nanoseconds: float, *args: Any) -> None:
    """Run `loop(start, stop, *args)` over `range(batch)`, given one sample's rough cost."""
    threads = min(batch, int(batch * nanoseconds / _NANOSECONDS_PER_THREAD))
    if threads < 2 or (threads := min(threads, torch.get_num_threads())) < 2:
        loop(0, batch, *args)
        return
    edges = [batch * k // threads for k in range(threads + 1)]
    others = [_pool.submit(loop, edges[k], edges[k + 1], *args) for k in range(1, threads)]
    loop(0, edges[1], *args)
    for other in others:
        other.result()


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gradschool")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)
