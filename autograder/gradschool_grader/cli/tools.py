"""`gradschool explain`, which needs only the library."""

from argparse import Namespace
from pathlib import Path

from gradschool_grader.cli.options import Commands, command
from gradschool_grader.errors import CourseError


def add_commands(commands: Commands) -> None:
    parser = command(commands, "explain", explain)
    parser.usage = "%(prog)s SCRIPT [--json FILE] [-- ARGS]"
    parser.add_argument("script", type=Path, metavar="SCRIPT")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the findings here")


def explain(arguments: Namespace) -> int:
    """Run a script, and name the lines behind its autograd faults.

    Whatever follows -- is passed to the script. The exit status is 0 only if it ran clean.
    """
    if not arguments.script.is_file():
        raise CourseError(f"There is no script at {arguments.script}.")
    from gradschool.explainer.script import run_script

    return run_script(arguments.script, arguments.passed_on, arguments.json)
