"""Turn what a caller passed into a flat list of tensors, and the names to label them with."""

from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

from torch import Tensor, nn

from gradschool.graphs.names import Names, names_in_frame

Outputs = Tensor | Sequence[Any] | Mapping[Any, Any]


def gather(
    function: str, outputs: Sequence[object], named: Mapping[str, object], caller: FrameType | None
) -> tuple[list[Tensor], Names]:
    """A keyword beats the caller's variable names, which beat the keys of a dict."""
    if not outputs and not named:
        raise TypeError(f"{function}() needs at least one tensor, as in {function}(loss).")
    positional = [
        pair
        for i, value in enumerate(outputs, start=1)
        for pair in _tensors_of(function, f"argument {i}", "", value)
    ]
    keywords = [
        pair
        for name, value in named.items()
        for pair in _tensors_of(function, f"`{name}`", name, value)
    ]
    keys = [(path, tensor) for path, tensor in positional if path and not path.startswith("[")]
    names: Names = []
    for source in (keywords, names_in_frame(caller), keys):
        taken_ids, taken_names = {id(t) for _, t in names}, {name for name, _ in names}
        names += [(n, t) for n, t in source if id(t) not in taken_ids and n not in taken_names]
    return [tensor for _, tensor in positional + keywords], names


def _tensors_of(function: str, argument: str, path: str, value: object) -> Names:
    found = list(_flatten(path, value, set()))
    if not found:
        raise TypeError(
            f"{function}() takes tensors, or tuples, lists and dicts of them, "
            f"but {argument} is {describe_non_tensor(value)}"
        )
    if any(nn.parameter.is_lazy(tensor) for _, tensor in found):
        raise TypeError(f"{function}(): {argument} is uninitialised. Run its lazy module first.")
    return found


def _flatten(path: str, value: object, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    """Other things beside tensors are passed over: models return the likes of `(out, None)`."""
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, Mapping | list | tuple) and id(value) not in seen:
        seen = seen | {id(value)}
        if isinstance(value, Mapping):
            for key, item in value.items():
                yield from _flatten(f"{path}[{key!r}]" if path else str(key), item, seen)
        else:
            for i, item in enumerate(value):
                yield from _flatten(f"{path}[{i}]", item, seen)


def describe_non_tensor(value: object) -> str:
    """What was passed in place of a tensor, with the likely reason, to end a sentence."""
    kind = type(value).__name__
    if value is None:
        return "None. Did a function return nothing, or is this a `.grad` that was never filled?"
    if isinstance(value, nn.Module):
        return f"a module ({kind}). A graph exists only after a forward pass: pass its output."
    if isinstance(value, Mapping | list | tuple):
        return f"a {kind} with no tensor in it."
    if isinstance(value, float) or kind == "ndarray":
        return f"of type {kind}. `.item()` and `.numpy()` leave the graph behind: pass the tensor."
    if hasattr(value, "next_functions"):
        return f"a node ({kind}). Pass the tensor, not its `grad_fn`."
    return f"of type {kind}."
