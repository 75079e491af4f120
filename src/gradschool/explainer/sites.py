"""Where in the user's code something happened."""

import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy
import torch

from gradschool.explainer.findings import Related, short_name

RELAY = "<explain>"
"""The name of the frames that stand in for the user's line while torch does the work."""

_LIBRARY_FOLDERS = tuple(
    str(folder) + separator
    for folder in (
        Path(torch.__file__).parent,
        Path(numpy.__file__).parent,
        Path(__file__).parent.parent,
        Path(sysconfig.get_path("stdlib")),
    )
    for separator in "/\\"
)
_TOOLS = tuple(str(Path(__file__).parent.parent / tool) for tool in ("auditor", "replayer"))
_GENERATED = ("<frozen", "<eval_with_key", "<decorator-gen", "<__array_function__")
_INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Spot:
    """A line of the user's, with the span of the expression that was running if that is known."""

    file: str
    line: int
    function: str = ""
    span: tuple[int | None, ...] | None = None

    @classmethod
    def at(cls, code: CodeType, offset: int) -> "Spot":
        span = next(islice(code.co_positions(), max(offset, 0) // 2, None))
        return cls(code.co_filename, span[0] or code.co_firstlineno, code.co_name, span)

    @property
    def key(self) -> tuple[str, int]:
        return self.file, self.line

    def seen_from(self, other: "Spot") -> str:
        """How a sentence about `other` refers to this line."""
        if self.key == other.key:
            return "this line"
        suffix = "" if self.file == other.file else f" of {short_name(self.file)}"
        return f"line {self.line}{suffix}"

    def related(self, note: str) -> Related:
        return Related(self.file, self.line, note)


@dataclass(frozen=True)
class Store:
    """A statement that was seen to take a reference to a tensor."""

    spot: Spot
    target: str
    how: str
    """`grow` adds to a container, `keep` sets an attribute or builds one, `alias` binds a name."""


@dataclass(eq=False)
class Site:
    """The user's frames that led to a call, innermost first. Equal chains share one `Site`."""

    spots: tuple[Spot, ...]
    relay: Callable[..., Any]
    """Calls a function as if from the user's line, so that torch's warnings name that line."""
    constants: tuple[object, ...] = ()
    visits: int = 0
    first_seen: int | None = None
    """How many backward passes had finished when it first ran."""
    last_pass: int = 0
    """The clock at the latest backward pass that it started."""
    builds_gradients: bool = False
    """It calls `backward(create_graph=True)`."""
    wary: bool = False
    """It has saved a tensor that could change without a version bump."""
    stores: list[Store] = field(default_factory=list)
    """The statements that kept a result of this site."""

    @property
    def spot(self) -> Spot:
        return self.spots[0]

    def beside(self, other: "Site") -> Spot:
        """This site's line in the deepest function that both sites were called through."""
        found = self.spots[-1]
        for mine, theirs in zip(reversed(self.spots), reversed(other.spots), strict=False):
            if (mine.file, mine.function) != (theirs.file, theirs.function):
                break
            found = mine
            if mine != theirs:
                break
        return found


def inside_tool() -> bool:
    """Whether `audit` or `replay` is running. What they try out is no fault of the program's."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and not frame.f_code.co_filename.startswith(_TOOLS):
        frame = frame.f_back
    return frame is not None


def _relay(func: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
    return func(*args, **kwargs)


class SiteBook:
    """Turns live frames into `Site`s, and holds no frame."""

    def __init__(self, root: FrameType) -> None:
        self._root = id(root)
        self._root_file = root.f_code.co_filename
        # By id, because hashing a code object hashes all of its constants.
        self._codes: dict[int, tuple[CodeType, bool]] = {}
        self._sites: dict[tuple[int, ...], Site] = {}
        self._outside = Site((Spot.at(root.f_code, root.f_lasti),), _relay)

    def is_users(self, code: CodeType) -> bool:
        known = self._codes.get(id(code))
        if known is None:
            known = self._codes[id(code)] = (code, self._judge(code))
        return known[1]

    def _judge(self, code: CodeType) -> bool:
        file = code.co_filename
        if code.co_name == RELAY or file.startswith(_GENERATED):
            return False
        if file.startswith(_LIBRARY_FOLDERS):
            return False
        if file == self._root_file:
            return True
        return "torchinductor_" not in file and _INSTALLED.isdisjoint(Path(file).parts)

    def user_frames(self, frame: FrameType | None) -> Iterator[FrameType]:
        while frame is not None:
            if self.is_users(frame.f_code):
                yield frame
            frame = None if id(frame) == self._root else frame.f_back

    def locate(self, frame: FrameType | None) -> Site:
        key: list[int] = []
        innermost = None
        codes, root = self._codes, self._root
        while frame is not None:
            code = frame.f_code
            known = codes.get(id(code))
            # A function counts once, or recursion would make a new site at every depth.
            if (known[1] if known else self.is_users(code)) and id(code) not in key:
                key += (id(code), frame.f_lasti)
                innermost = innermost or frame
            frame = None if id(frame) == root else frame.f_back
        if innermost is None:
            return self._outside
        site = self._sites.get(chain := tuple(key))
        if site is None:
            site = self._sites[chain] = self._make(chain, innermost)
        return site

    def _make(self, chain: tuple[int, ...], innermost: FrameType) -> Site:
        pairs = zip(chain[::2], chain[1::2], strict=True)
        spots = tuple(Spot.at(self._codes[code][0], offset) for code, offset in pairs)
        code = _relay.__code__.replace(
            co_filename=spots[0].file, co_firstlineno=spots[0].line - 1, co_name=RELAY
        )
        # torch's C++ imports through the first. Warnings are filtered by the other two.
        scope = {
            "__builtins__": innermost.f_builtins,
            "__name__": innermost.f_globals.get("__name__"),
            "__warningregistry__": innermost.f_globals.get("__warningregistry__", {}),
        }
        return Site(spots, FunctionType(code, scope), innermost.f_code.co_consts)
