"""What several commands' parsers share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from gradschool_grader.execution.messages import Limits

Commands = Any
"""What `add_subparsers` returns, whose class argparse keeps private."""


def command(
    commands: Commands, name: str, run: Callable[[Namespace], int | None]
) -> ArgumentParser:
    """Add a command, described by its function's docstring."""
    text = run.__doc__ or ""
    parser: ArgumentParser = commands.add_parser(
        name, help=text.partition("\n")[0], description=text
    )
    parser.set_defaults(run=run)
    return parser


def add_limits(parser: ArgumentParser, *names: str) -> None:
    group = parser.add_argument_group("limits")
    for limit in fields(Limits):
        if limit.name in (names or ("seconds", "memory_mb", "output_kb", "file_mb")):
            text = f"{limit.metadata['help']} (default {limit.default})"
            flag = f"--max-{limit.name.replace('_', '-')}"
            group.add_argument(flag, dest=limit.name, type=float, metavar="N", help=text)


def limits(arguments: Namespace, base: Limits | None = None) -> Limits:
    given = {limit.name: getattr(arguments, limit.name, None) for limit in fields(Limits)}
    return replace(base or Limits(), **{k: v for k, v in given.items() if v is not None})
