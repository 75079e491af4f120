"""A workspace that belongs to a class gets its lessons from the exchange, and hands in there."""

from pathlib import Path
from typing import TYPE_CHECKING

from gradschool_grader.classroom import exchange
from gradschool_grader.errors import CourseError
from gradschool_grader.learner.workspace import Workspace
from gradschool_grader.lessons.catalog import Lesson, course_lessons, load_lessons
from gradschool_grader.lessons.notebook_file import read_notebook, write_file

if TYPE_CHECKING:
    from traitlets.config import Config

_CONFIG = '''\
"""The class that this workspace hands in to."""

c = get_config()  # noqa: F821
c.CourseDirectory.course_id = {course_id!r}
c.Exchange.root = {root!r}
'''


def join(workspace: Workspace, course_id: str, exchange_root: Path) -> None:
    if not (exchange_root / course_id).is_dir():
        raise CourseError(f"The exchange {exchange_root} has nothing from a class {course_id!r}.")
    path = workspace.root / exchange.CONFIG_FILE
    text = _CONFIG.format(course_id=course_id, root=str(exchange_root))
    if path.exists() and path.read_text("utf-8") != text:
        raise CourseError(f"{path} exists already. Edit it, or remove it to join this class.")
    write_file(path, text)


def class_config(workspace: Workspace) -> "Config | None":
    """nbgrader's settings for this workspace, if they name a class and an exchange."""
    config = exchange.load_config(workspace.root)
    return config if exchange.is_configured(config) else None


def lessons_of(workspace: Workspace) -> tuple[Lesson, ...]:
    """Those that the class has released, as its instructor edited them, or else the course's."""
    if (config := class_config(workspace)) is None:
        return course_lessons()
    return load_lessons(exchange.box(config, "outbound"))


def hand_in(workspace: Workspace, config: "Config", lesson: Lesson) -> None:
    read_notebook(workspace.notebook(lesson))  # a broken file is better found now than by a grader
    exchange.run("Submit", config, workspace.root, lesson.name)
