"""Storage: what is shared, what is written to, what is kept and what is freed."""

import gc
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch

from gradschool.graphs.capture import take_snapshot
from gradschool_grader.exercises.expect.calls import that


def shared_storage(a: torch.Tensor, b: torch.Tensor, names: str, why: str = "") -> None:
    """`names` is the subject of the message, such as "The result and `x`"."""
    that(_address(a) == _address(b), f"{names} do not share storage: one is a copy.", why)


def separate_storage(a: torch.Tensor, b: torch.Tensor, names: str, why: str = "") -> None:
    that(_address(a) != _address(b), f"{names} share storage: a write to one changes both.", why)


@contextmanager
def unchanged(tensors: Mapping[str, torch.Tensor], why: str = "") -> Iterator[None]:
    """The block leaves these tensors' values and versions alone."""
    before = {name: (x.detach().clone(), x._version) for name, x in tensors.items()}
    yield
    for name, (old, version) in before.items():
        x = tensors[name]
        same = x.shape == old.shape and bool(((x == old) | (x.isnan() & old.isnan())).all())
        that(same and x._version == version, f"`{name}` was changed in place.", why)


def freed(reference: weakref.ref, name: str, why: str = "") -> None:
    """Nothing holds the object now. For a tensor's memory, refer to `x.untyped_storage()`."""
    if reference() is not None:
        gc.collect()
    that(reference() is None, f"{name} is still alive.", why)


def saved_bytes(*outputs: torch.Tensor) -> int:
    """The bytes that the graph keeps for backward, apart from its leaves, each storage once."""
    return take_snapshot(outputs).activation_bytes


def _address(x: torch.Tensor) -> int:
    return x.untyped_storage().data_ptr()
