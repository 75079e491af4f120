"""Runs a script under `explain`, as `python SCRIPT ARGS` would run it."""

import json
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from gradschool.explainer.session import Block


def run_script(script: Path, args: Sequence[str], json_path: Path | None) -> int:
    """Run `script`, print the findings, and write them to `json_path` as a list if it is given.

    Returns 0 if the script ran to a clean end with no finding, 2 if it could not be read or the
    JSON could not be written, and 1 otherwise. The JSON is written even if the script raised.
    """
    file = script.absolute()
    json_path = json_path and json_path.absolute()  # the script may change directory
    try:
        text = file.read_bytes()
    except OSError as error:
        print(f"explain: cannot read {script}: {error.strerror}", file=sys.stderr)
        return 2
    if json_path is not None and json_path.resolve() == file.resolve():
        print(f"explain: the JSON report would overwrite {script}", file=sys.stderr)
        return 2
    if not _write(json_path, []):  # better to find out now than after an hour of training
        return 2

    failure: BaseException | None = None
    with _as_main(file, [str(script), *args]) as main:
        block = Block(sys._getframe(), scope=vars(main), whole_program=True)
        try:
            exec(compile(text, str(file), "exec", dont_inherit=True), vars(main))
        except BaseException as error:
            failure = error
        block.close(failure)
    clean = _show(failure)
    block.show()
    if not _write(json_path, [asdict(finding) for finding in block.report.findings]):
        return 2
    return 0 if clean and not block.report.findings else 1


@contextmanager
def _as_main(file: Path, argv: list[str]) -> Iterator[ModuleType]:
    main = ModuleType("__main__")
    main.__file__, main.__loader__ = str(file), SourceFileLoader("__main__", str(file))
    before = sys.modules["__main__"], sys.argv, list(sys.path)
    sys.modules["__main__"], sys.argv = main, argv
    sys.path.insert(0, str(file.resolve().parent))
    try:
        yield main
    finally:
        sys.modules["__main__"], sys.argv, sys.path[:] = before


def _show(failure: BaseException | None) -> bool:
    """Print what Python would print for `failure`. Return whether the script ended well."""
    sys.stdout.flush()
    if isinstance(failure, SystemExit):
        if failure.code is not None and not isinstance(failure.code, int):
            print(failure.code, file=sys.stderr)
        return failure.code in (None, 0)
    if failure is not None:
        scripts_own = failure.__traceback__ and failure.__traceback__.tb_next
        traceback.print_exception(type(failure), failure, scripts_own)
        print(file=sys.stderr, flush=True)
    return failure is None


def _write(json_path: Path | None, findings: list[dict]) -> bool:
    try:
        if json_path is not None:
            json_path.write_text(json.dumps(findings, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        print(f"explain: cannot write {json_path}: {error.strerror}", file=sys.stderr)
        return False
    return True
