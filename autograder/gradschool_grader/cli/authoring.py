"""`gradschool build`."""

from argparse import Namespace

from gradschool_grader.cli.options import Commands, command
from gradschool_grader.errors import CourseError
from gradschool_grader.lessons.catalog import CHECKOUT, course_lessons


def add_commands(commands: Commands) -> None:
    parser = command(commands, "build", build)
    parser.add_argument("--check", action="store_true", help="only fail if notebooks/ is stale")


def build(arguments: Namespace) -> None:
    """Generate notebooks/ from the masters in solutions/."""
    from gradschool_grader.lessons.build import stale_files, write_files

    if CHECKOUT is None:
        raise CourseError(
            "`build` works in a clone of the repository, and this is an installed copy."
        )
    stale = stale_files(CHECKOUT / "notebooks", course_lessons())
    if arguments.check and stale:
        names = "".join(f"\n  notebooks/{path.as_posix()}" for path in stale)
        raise CourseError(
            f"These differ from what the masters give. Run `gradschool build`.{names}"
        )
    for line in write_files(CHECKOUT / "notebooks", stale, CHECKOUT / "workspace" / "backups"):
        print(line)
    print("notebooks/ is current.")
