"""Find the names by which a program knows its tensors."""

import inspect
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn

Names = list[tuple[str, Tensor]]
"""Names with their tensors, the best names first. It keeps them alive, so drop it after use."""

_NOT_THE_USERS = re.compile(r"_+|_\d+|_i+\d*|_[iod]h|In|Out|exit|quit|__\w+__")
# A namespace can hold a whole data set, so the search is bounded.
_MAX_DEPTH = 3
_MAX_ITEMS = 10_000
_MAX_VISITS = 200_000


def names_in_frame(frame: FrameType | None) -> Names:
    """The tensors that code running in `frame` can name, locals before globals."""
    if frame is None:
        return []
    return names_in(_locals_of(frame), frame.f_globals)


def _locals_of(frame: FrameType) -> dict[str, Any]:
    cached = frame.f_locals
    variables = dict(cached)
    # Before Python 3.13, reading `f_locals` leaves a copy of a function's variables on its frame,
    # which would keep a tensor alive after `del`. The count shows that nobody else holds the copy.
    code = frame.f_code
    is_copy = isinstance(cached, dict) and code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(cached) <= 3:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            cached.pop(name, None)
    return variables


def names_in(*namespaces: Mapping[str, Any]) -> Names:
    """The tensors in some namespaces, of which the earlier shadow the later.

    A tensor gets every plain name that it has. Failing that it gets its shortest path through
    modules, containers and objects, such as `model.0.weight`, `states[3]` or `batch['x']`.

    >>> import torch
    >>> scope = {"model": nn.Sequential(nn.Linear(1, 1, bias=False)), "xs": [torch.ones(1)]}
    >>> sorted(name for name, _ in names_in(scope))
    ['model.0.weight', 'xs[0]']
    """
    variables: dict[str, Any] = {}
    for namespace in namespaces:
        for name, value in list(namespace.items()):
            if isinstance(name, str) and name.isidentifier() and not _NOT_THE_USERS.fullmatch(name):
                variables.setdefault(name, value)
    found = [(name, value) for name, value in variables.items() if _is(value, Tensor)]
    seen = {id(tensor) for _, tensor in found}
    # Modules go first: `model.weight` says more than `params[0]`.
    holders = sorted(variables.items(), key=lambda item: not _is(item[1], nn.Module))
    queue = deque((name, value, 0) for name, value in holders)
    visits = 0
    while queue:
        path, value, depth = queue.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if _is(value, Tensor):
            found.append((path, value))
        elif depth < _MAX_DEPTH and visits < _MAX_VISITS:
            for step, member in _members(value):
                visits += 1
                if not _is(member, str | int | float):
                    queue.append((path + step, member, depth + 1))
    return found


def _is(value: object, kind: Any) -> bool:
    # `isinstance` would ask a lazy proxy for its `__class__`, which runs its code.
    return issubclass(type(value), kind)


def _members(value: Any) -> Iterable[tuple[str, Any]]:
    if _is(value, nn.Module):
        return _module_members(value)
    if _is(value, dict):
        items = list(islice(dict.items(value), _MAX_ITEMS))
        return [(f"[{key!r}]", item) for key, item in items if type(key) in (str, int)]
    for sequence in (list, tuple, deque):
        if _is(value, sequence):
            entries = list(islice(sequence.__iter__(value), _MAX_ITEMS))
            if fields := getattr(type(value), "_fields", None):
                return [(f".{field}", item) for field, item in zip(fields, entries, strict=False)]
            return [(f"[{i}]", item) for i, item in enumerate(entries)]
    if _is(value, type | ModuleType | FunctionType):
        return []
    return _public_attributes(value)


def _module_members(module: nn.Module) -> Iterator[tuple[str, Any]]:
    if "_modules" not in vars(module):  # its `__init__` has not run yet
        return
    for prefix, part in nn.Module.named_modules(module):
        dotted = f".{prefix}" if prefix else ""
        for name, tensor in (*part._parameters.items(), *part._buffers.items()):
            yield f"{dotted}.{name}", tensor
        for step, member in _public_attributes(part):
            yield dotted + step, member


def _public_attributes(value: object) -> list[tuple[str, Any]]:
    try:
        attributes = list(object.__getattribute__(value, "__dict__").items())
    except Exception:  # any object at all can turn up in a namespace
        return []
    return [(f".{name}", item) for name, item in attributes if not str(name).startswith("_")]
