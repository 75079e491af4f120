"""Arrays that note which CUDA thread touched which element, and refuse what a GPU leaves undefined.

A race is found from the record alone, so it is found whatever order the threads ran in. Two
accesses are ordered only if one thread made both, or a barrier of one block stands between them.
"""

import operator
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

WARP = 32
_MAX_ACCESSES = 200_000  # Far beyond what a lesson needs.
Kind = Literal["read", "write", "atomic"]
_CLASHES: dict[Kind, tuple[Kind, ...]] = {
    "read": ("write", "atomic"),
    "write": ("read", "write", "atomic"),
    "atomic": ("read", "write"),
}
_VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}


class KernelFault(Exception):
    """A launch did something that a GPU would refuse, or would get wrong without a word."""


class Access(NamedTuple):
    array: str
    address: int
    kind: Kind
    shared: bool
    block: int
    thread: int
    phase: int  # how many barriers its block had passed
    line: int


@dataclass
class Launch:
    """All that one launch did. `block`, `thread` and `phase` say who is running now."""

    name: str
    stream: object = 0
    arguments: dict[str, Any] = field(default_factory=dict)
    accesses: list[Access] = field(default_factory=list)
    block: int = 0
    thread: int = 0
    phase: int = 0
    # Blocks run in turn, and so do the threads of a phase. So if anyone else has touched an
    # address, then the first to do so in the launch, or in this phase, was someone else.
    _first: dict[tuple[int, Kind], Access] = field(default_factory=dict)
    _first_in_phase: dict[tuple[int, Kind], Access] = field(default_factory=dict)

    def next_phase(self, block: int, phase: int) -> None:
        self.block, self.phase = block, phase
        self._first_in_phase.clear()

    def note(
        self, array: "WatchedArray", index: tuple[int, ...], kind: Kind, changes: bool
    ) -> None:
        address = array.start + sum(map(operator.mul, index, array.strides))
        # Two frames up is the kernel, which used the array or an atomic.
        where = self.block, self.thread, self.phase, sys._getframe(2).f_lineno
        new = Access(array.name, address, kind, array.shared, *where)
        for other in _CLASHES[kind]:
            if other == kind and not changes:  # Whichever of two equal writes wins, all is well.
                continue
            old = self._first.get((address, other))
            if old is not None and old.block != new.block:
                raise _race(old, new, index, "Nothing orders two blocks.")
            old = self._first_in_phase.get((address, other))
            if old is not None and old.thread != new.thread:
                raise _race(old, new, index, "No barrier stands between them.")
        if not array.shared:
            self._first.setdefault((address, kind), new)
        self._first_in_phase.setdefault((address, kind), new)
        self.accesses.append(new)
        if len(self.accesses) > _MAX_ACCESSES:
            raise KernelFault(f"Never ends: the launch has used memory {_MAX_ACCESSES:,} times.")

    def requests(self) -> list[list[Access]]:
        """Accesses to global memory, grouped as a GPU issues them: by warp and by instruction."""
        turns: Counter[tuple[object, ...]] = Counter()
        groups = defaultdict(list)
        for access in self.accesses:
            if not access.shared:
                instruction = access.block, access.phase, access.array, access.kind, access.line
                turns[instruction, access.thread] += 1
                turn = turns[instruction, access.thread]
                groups[instruction, access.thread // WARP, turn].append(access)
        return list(groups.values())

    def steps(self) -> int:
        """The accesses of the busiest thread in each phase, added up, for the slowest block."""
        counts = Counter((a.block, a.phase, a.thread) for a in self.accesses)
        busiest: Counter[tuple[int, int]] = Counter()
        for (block, phase, _), count in counts.items():
            busiest[block, phase] = max(busiest[block, phase], count)
        totals: Counter[int] = Counter()
        for (block, _), count in busiest.items():
            totals[block] += count
        return max(totals.values(), default=0)


class WatchedArray:
    """As much of an array as a kernel may use: elements, slices and the facts of its shape."""

    def __init__(self, name: str, data: NDArray[Any], launch: Launch, shared: bool = False) -> None:
        self.name, self.data, self.launch, self.shared = name, data, launch, shared
        self.start = data.__array_interface__["data"][0]
        self.shape, self.ndim, self.size, self.dtype = data.shape, data.ndim, data.size, data.dtype
        self.strides, self.itemsize = data.strides, data.itemsize

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if (index := self.element(key)) is None:
            return WatchedArray(self.name, self.data[key], self.launch, self.shared)
        self.launch.note(self, index, "read", changes=False)
        return self.data[index]

    def __setitem__(self, key: Any, value: Any) -> None:
        if (index := self.element(key)) is None:
            array, indices = self[key], list(np.ndindex(self.data[key].shape))
        else:
            array, indices = self, [index]
        for index in indices:
            new = self.dtype.type(value[index] if isinstance(value, WatchedArray) else value)
            self.launch.note(array, index, "write", changes=array.data[index] != new)
            array.data[index] = new

    def element(self, key: Any) -> tuple[int, ...] | None:
        """The element that `key` names, or None if it names a row or a slice."""
        parts = key if isinstance(key, tuple) else (key,)
        index = []
        for part, size in zip(parts, self.shape, strict=False):
            if isinstance(part, slice):
                continue
            # Numba counts a negative index from the end, as NumPy does.
            if not -size <= operator.index(part) < size:
                raise KernelFault(
                    f"Out of bounds: thread {self.launch.thread} of block {self.launch.block} "
                    f"uses {self.name}[{', '.join(map(str, parts))}], and the shape is "
                    f"{self.shape}."
                )
            index.append(int(part) % size)
        return tuple(index) if len(index) == len(parts) == self.ndim else None


def _race(old: Access, new: Access, index: tuple[int, ...], reason: str) -> KernelFault:
    memory = "shared" if new.shared else "global"
    return KernelFault(
        f"Race in {memory} memory: thread {new.thread} of block {new.block} {_VERBS[new.kind]} "
        f"{new.array}{list(index)} on line {new.line}, and thread {old.thread} of block "
        f"{old.block} {_VERBS[old.kind]} it on line {old.line}. {reason}"
    )
