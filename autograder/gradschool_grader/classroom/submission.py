"""Which file in a student's folder is graded, and whether its stored result still stands."""

import hashlib
import re
from dataclasses import asdict, replace
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import gradschool
import gradschool_grader
from gradschool_grader.classroom.course import Course
from gradschool_grader.execution.messages import Limits
from gradschool_grader.grading.pipeline import Task, prepare, unreadable
from gradschool_grader.grading.records import SECRET, TIMESTAMP
from gradschool_grader.grading.result import Result
from gradschool_grader.lessons.catalog import Lesson, data_files
from gradschool_grader.lessons.notebook_file import is_litter

REFUSED = "not-collected.txt"
"""Left in place of a file that could not be collected, with the cause in it."""


def copy_number(name: str) -> int:
    """The 2 of `lesson (2).ipynb` or `lesson-2.ipynb`, which browsers and Canvas add to a copy."""
    found = re.search(r"(?:\((\d{1,3})\)|-(?:Copy)?(\d{1,3}))\.ipynb", name)
    return int(found[1] or found[2]) if found else 0


def files_in(folder: Path) -> list[Path]:
    """Links are passed over: one could lead to the solutions or to another student's work."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not path.is_symlink()
        and not is_litter(path.relative_to(folder).parts)
    ]


def prepare_submission(
    course: Course, student: str, lesson: Lesson, limits: Limits
) -> Task | Result:
    folder = course.records.folder("submitted", student, lesson)
    files = [path for path in files_in(folder) if path.name not in (TIMESTAMP, SECRET)]
    notebooks = [path for path in files if ".ipynb" in path.name.casefold()]
    if not notebooks and folder / REFUSED in files:
        return unreadable(
            str(folder), lesson, (folder / REFUSED).read_text("utf-8", "replace")[:500]
        )
    if not notebooks:
        others = f", only {', '.join(path.name for path in files[:5])}" if files else ""
        return unreadable(str(folder), lesson, f"No notebook was handed in{others}.")

    # The lesson's own file name comes first, then the latest.
    notebooks.sort(
        key=lambda p: (p == folder / lesson.path.name, p.stat().st_mtime, copy_number(p.name)),
        reverse=True,
    )
    tasks = (prepare(path, course.lessons, limits, lesson) for path in notebooks)
    first = next(tasks)
    worked = (t for t in chain([first], tasks) if isinstance(t, Task) and t.has_answers)
    first = next(worked, first)
    if len(notebooks) > 1 and isinstance(first, Task):
        note = f"{len(notebooks)} notebooks were handed in. {Path(first.file).name} was graded."
        return replace(first, note=note)
    return first


def files_key(course: Course, student: str, lesson: Lesson) -> str:
    """Changes with the files that were handed in."""
    folder, digest = course.records.folder("submitted", student, lesson), hashlib.sha256()
    for path in files_in(folder):
        digest.update(ascii(path.relative_to(folder).as_posix()).encode())
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            digest.update(str(error.errno).encode())
    return digest.hexdigest()[:24]


def rules_key(lesson: Lesson, limits: Limits) -> str:
    """Changes with everything else that a mark depends on."""
    rules = [lesson.version, data_files(lesson), [float(x) for x in asdict(limits).values()]]
    return hashlib.sha256(repr([*rules, grader_version()]).encode()).hexdigest()[:24]


@cache
def grader_version() -> str:
    digest = hashlib.sha256(version("torch").partition("+")[0].encode())
    for package in (gradschool, gradschool_grader):
        for path in sorted(Path(package.__path__[0]).rglob("*.py"), key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:24]
