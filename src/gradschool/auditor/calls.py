"""Find the custom Functions that a callable uses, in its graph and as it calls them."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from gradschool import internals

APPLY_CODE = inspect.getattr_static(Function, "apply").__func__.__code__


@dataclass(frozen=True)
class Call:
    """One use of a Function, with copies of its tensors as they were beforehand."""

    function: type[Function]
    args: list[Any]
    kwargs: dict[str, Any]
    buffers: set[int]
    """The ids of the copies that stand for a module's buffers."""


class CallRecorder:
    """Keeps the first and the last call of each Function that autograd records in the block.

    It listens through `sys.setprofile`, because patching `Function.apply` would change torch
    for other threads and still miss the usual `relu = ReLU.apply`.
    """

    def __init__(self, buffers: set[int]) -> None:
        self._buffers = buffers
        self._calls: dict[type[Function], list[Call]] = {}
        # A profiler written in C cannot be put back from Python, so it is never displaced.
        self.listening = sys.getprofile() is None

    @property
    def calls(self) -> list[Call]:
        return [call for calls in self._calls.values() for call in reversed(calls)]

    def __enter__(self) -> "CallRecorder":
        if self.listening:
            sys.setprofile(self._hear)
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self.listening:
            sys.setprofile(None)

    def _hear(self, frame: FrameType, event: str, _: object) -> None:
        if event != "call" or frame.f_code is not APPLY_CODE or not torch.is_grad_enabled():
            return
        function, args, kwargs = (frame.f_locals[name] for name in ("cls", "args", "kwargs"))
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        if not (any(t.requires_grad for t in tensors) and all(map(internals.has_values, tensors))):
            return
        copies = [
            arg.detach().clone().requires_grad_(arg.requires_grad)
            if isinstance(arg, Tensor)
            else arg
            for arg in args
        ]
        buffers = {
            id(new) for new, old in zip(copies, args, strict=True) if id(old) in self._buffers
        }
        self._calls.setdefault(function, [])[1:] = [Call(function, copies, dict(kwargs), buffers)]


def nodes_behind(tensors: Iterable[Tensor]) -> Iterator[internals.LiveNode]:
    pending = [internals.grad_fn(tensor) for tensor in tensors]
    seen = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            yield node
            pending += [parent for parent, _ in node.next_functions]


def contexts_behind(tensors: Iterable[Tensor]) -> list[Any]:
    """The `ctx` of each custom Function in the graph, which is also its node."""
    return [node for node in nodes_behind(tensors) if internals.node_kind(node) == "custom"]


def leaves_behind(tensors: Iterable[Tensor]) -> list[Tensor]:
    nodes = nodes_behind(tensors)
    return [node.variable for node in nodes if internals.node_kind(node) == "accumulate"]


def function_name(ctx: object) -> str:
    return type(ctx).__name__.removesuffix("Backward")
