"""The private parts of torch that `explain` needs beyond those that the pictures read."""

import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from types import CodeType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from gradschool.graphs.internals import LiveNode, unobserved


def untracked() -> AbstractContextManager[Any]:
    """`unobserved`, at a tenth of the cost when no dispatch mode is on."""
    return unobserved() if torch._C._len_torch_dispatch_stack() else torch._C.DisableTorchFunction()


def in_transform() -> bool:
    """Whether `torch.func` or `torch.jit.trace` is running the code, on tensors of its own."""
    return torch._C._are_functorch_transforms_active() or torch._C._is_tracing()


SET_GRAD_ENABLED = torch._C._set_grad_enabled

ENGINE = (torch.autograd, "_engine_run_backward")
"""The function through which `backward` and `autograd.grad` both start the engine."""

FUNCTION_BASE: Any = torch.autograd.function._SingleLevelFunction
"""The class that `Function.apply` defers to, so that even `f = F.apply` passes through it."""

_ENGINE_ARGUMENTS = (
    "grad_tensors",
    "keep_graph",
    "create_graph",
    "inputs",
    "allow_unreachable",
    "accumulate_grad",
)
_RAW = "_raw_saved_"


def engine_arguments(args: tuple, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Name the arguments that follow the roots in a call of `ENGINE`."""
    return dict(zip(_ENGINE_ARGUMENTS, args, strict=False)) | kwargs


def push_mode(mode: TorchFunctionMode) -> None:
    torch._C._push_on_torch_function_stack(mode)


def has_mode(mode: TorchFunctionMode) -> bool:
    return any(other is mode for other in torch.overrides._get_current_function_mode_stack())


def remove_mode(mode: TorchFunctionMode) -> bool:
    """Take `mode` off this thread's stack, wherever it is. Return whether it was there."""
    stack = [torch._C._pop_torch_function_stack() for _ in range(_stack_depth())]
    for other in reversed(stack):
        if other is not mode:
            push_mode(other)
    return any(other is mode for other in stack)


_stack_depth = torch._C._len_torch_function_stack


def never_compile(code: CodeType) -> None:
    """Keep `torch.compile` from compiling frames of `code`, and whatever they call."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


def function_class(node: LiveNode) -> type | None:
    """The custom Function that made a node, if one did."""
    return node._forward_cls if isinstance(node, BackwardCFunction) else None  # type: ignore[attr-defined]


def backward_code(node: LiveNode) -> CodeType | None:
    backward = getattr(function_class(node), "backward", None)
    return getattr(inspect.unwrap(backward), "__code__", None) if backward else None


def saved_tensors(node: LiveNode) -> Iterator[tuple[str, Tensor, bool]]:
    """Each saved tensor as (slot, tensor, whether torch checks its version), never unpacked.

    This runs for every node of every step, where `saved_slots` would cost too much.
    """
    for attribute, slot in _raw_slots(type(node)):
        try:
            raws = getattr(node, attribute)
            for raw in raws if type(raws) is tuple else (raws,):
                data = None if raw is None else raw.data
                if isinstance(data, Tensor):
                    yield slot, data, raw.unpack_hook is None
                elif data is not None:
                    yield from ((slot, tensor, False) for tensor in _tensors_in(data))
        except RuntimeError:  # freed, or packed by a hook written in C++
            continue
    if isinstance(node, BackwardCFunction):
        for name, value in vars(node).items():
            yield from ((f"ctx.{name}", tensor, False) for tensor in _tensors_in(value))


def unpack_errors(node: LiveNode) -> Iterator[tuple[str, str]]:
    """Each (slot, error) that backward would meet on unpacking. Hooked slots are not tried."""
    for attribute, slot in _raw_slots(type(node)):
        try:
            raws = getattr(node, attribute)
            group = raws if type(raws) is tuple else (raws,)
            if all(raw is None or raw.unpack_hook is None for raw in group):
                getattr(
                    node,
                    "saved_tensors" if slot == "tensors" and _is_custom(node) else f"_saved_{slot}",
                )
        except RuntimeError as error:
            yield slot, str(error)


def _is_custom(node: LiveNode) -> bool:
    return isinstance(node, BackwardCFunction)


@cache
def _builtin_slots(node_type: type) -> tuple[tuple[str, str], ...]:
    return tuple(
        (name, name.removeprefix(_RAW)) for name in dir(node_type) if name.startswith(_RAW)
    )


def _raw_slots(node_type: Any) -> tuple[tuple[str, str], ...]:
    if issubclass(node_type, BackwardCFunction):  # not cached: a program may define them in a loop
        return (("_raw_saved_tensors", "tensors"),)
    return _builtin_slots(node_type)


def _tensors_in(value: object) -> list[Tensor]:
    items = value if isinstance(value, list | tuple) else (value,)
    return [item for item in items if isinstance(item, Tensor)]
