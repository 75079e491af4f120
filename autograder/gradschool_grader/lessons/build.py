"""Keep `notebooks/` equal to what the masters generate."""

from collections.abc import Sequence
from pathlib import Path

from gradschool_grader.lessons.catalog import Lesson
from gradschool_grader.lessons.index import index_notebook
from gradschool_grader.lessons.release import notebook_text, release

INDEX = Path("index.ipynb")


def lesson_path(lesson: Lesson) -> Path:
    """Where a lesson lies within `notebooks/` or a workspace."""
    return Path(lesson.name, f"{lesson.name}.ipynb")


def generated_files(lessons: Sequence[Lesson]) -> dict[Path, str]:
    files = {lesson_path(lesson): notebook_text(release(lesson)) for lesson in lessons}
    return {INDEX: notebook_text(index_notebook(lessons)), **files}


def stale_files(folder: Path, files: dict[Path, str]) -> list[Path]:
    """Those of `files` that are missing from the folder, or different there."""
    return [
        path
        for path, text in files.items()
        if not (folder / path).is_file()
        or (folder / path).read_bytes().replace(b"\r\n", b"\n") != text.encode()
    ]


def orphans(folder: Path, files: dict[Path, str]) -> list[Path]:
    """Lessons in the folder that have no master."""
    found = (path.relative_to(folder) for path in sorted(folder.glob("*/*.ipynb")))
    return [path for path in found if path.stem == path.parent.name and path not in files]
