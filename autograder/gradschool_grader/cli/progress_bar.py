"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterable

_LOG_SECONDS = 10


def follow(items: Iterable[object], total: int, doing: str) -> None:
    """Run through `items`, showing how many of `total` are done."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            for _ in bar.track(items, total, description=doing):
                pass
        return
    said = time.monotonic()
    for done, _ in enumerate(items, 1):
        if done in (1, total) or time.monotonic() - said > _LOG_SECONDS:
            print(f"{doing}: {done} of {total}", file=sys.stderr, flush=True)
            said = time.monotonic()
