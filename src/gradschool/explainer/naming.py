"""The user's own names for leaves and modules.

No function's locals are read: before Python 3.13 that makes the frame keep a copy of them, and
the copy would keep a graph alive.
"""

import ast
from collections.abc import Iterator, Sequence

from torch import Tensor, nn

from gradschool.explainer import source
from gradschool.explainer.findings import running_shell
from gradschool.explainer.ledger import Ledger
from gradschool.explainer.records import Leaf
from gradschool.explainer.sites import Spot
from gradschool.graphs.names import names_in


def tensor_name(ledger: Ledger, tensor: Tensor) -> str | None:
    note = ledger.notes.get(id(tensor))
    born = source.result_name(note.born.spot) if note and note.born else None
    names = [name for name, value in names_in(ledger.scope) if value is tensor]
    if born in names:
        return born
    # A loop variable such as `p` is a poorer name than the path through a module.
    paths = (
        f"{prefix}.{path}"
        for prefix, module in _modules(ledger)
        for path, member in (*module.named_parameters(), *module.named_buffers())
        if member is tensor
    )
    return next(paths, None) or next(iter(names), born)


def leaf_name(ledger: Ledger, leaf: Leaf) -> str:
    tensor = leaf.note()
    if leaf.name is None and tensor is not None:
        name = tensor_name(ledger, tensor)
        leaf.name = f"`{name}`" if name else f"a leaf of shape {tuple(tensor.shape)}"
    return leaf.name or "a leaf"


def leaf_list(ledger: Ledger, leaves: Sequence[Leaf]) -> str:
    names = [leaf_name(ledger, leaf) for leaf in leaves[:2]]
    if len(leaves) > 2:
        return f"{names[0]} and {len(leaves) - 1} more parameters"
    return " and ".join(names) or "the parameters"


def in_eval_alone(ledger: Ledger, leaf: Leaf) -> bool:
    """Whether a leaf's module is in evaluation mode while others are training."""
    tensor = leaf.note()
    parts = [part for _, module in _modules(ledger) for part in module.modules()]
    owners = [part for part in parts if any(p is tensor for p in part.parameters(recurse=False))]
    training = any(
        part.training and next(part.parameters(False), None) is not None for part in parts
    )
    return training and bool(owners) and not any(owner.training for owner in owners)


def _modules(ledger: Ledger) -> Iterator[tuple[str, nn.Module]]:
    """Named modules, the largest first so that a parameter gets its full path."""
    found = [
        (name, value)
        for name, value in list(ledger.scope.items())
        if issubclass(type(value), nn.Module) and not name.startswith("_")
    ]
    for ref, site in list(ledger.modules.values()):
        module = ref()
        if module is not None and hasattr(module, "_modules"):
            name = source.result_name(site.spots[-1]) if len(site.spots) < 3 else None
            found.append((name or type(module).__name__, module))
    return iter(sorted(found, key=lambda item: -sum(1 for _ in item[1].modules())))


def build_spot(ledger: Ledger, module: nn.Module, caller: Spot) -> Spot | None:
    """The line that built a stock module."""
    if known := ledger.modules.get(id(module)):
        return known[1].spot
    # A deep copy, or built before the block: settle for the only line that could have built it.
    twins = {
        site.spot.key: site.spot
        for ref, site in list(ledger.modules.values())
        if type(twin := ref()) is type(module) and twin.extra_repr() == module.extra_repr()
    }
    if len(twins) == 1:
        return next(iter(twins.values()))
    for file in (caller.file, *_cells()):
        calls = [
            Spot(file, part.lineno)
            for statement in source.statements(file)
            for part in statement.parts()
            if isinstance(part, ast.Call)
            and ast.unparse(part.func).rpartition(".")[2] == type(module).__name__
            and any(word in ast.unparse(part) for word in ("True", "max_norm"))
        ]
        if calls:
            return calls[0] if len(calls) == 1 else None
    return None


def _cells() -> list[str]:
    """The files of a notebook's cells, the latest first."""
    shell = running_shell()
    return list(reversed(getattr(shell.compile, "_filename_map", {}))) if shell else []
