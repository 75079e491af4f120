"""A folder laid out as an nbgrader course: what was handed in, what grading made of it, the marks.

A class is one. So is `marks/` in a learner's workspace, with a single student.
"""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gradschool_grader.errors import CourseError
from gradschool_grader.grading.result import Result
from gradschool_grader.lessons.catalog import Lesson
from gradschool_grader.lessons.notebook_file import Json, unused_path, write_file

if TYPE_CHECKING:
    from nbgrader.api import Gradebook

TIMESTAMP = "timestamp.txt"
SECRET = "submission_secret.txt"  # the exchange's address for a student's feedback
_FORMAT = 1


@dataclass(frozen=True)
class Records:
    root: Path
    course_id: str = "default_course"

    def folder(self, stage: str, student: str, lesson: Lesson) -> Path:
        return self.root / stage / student / lesson.name

    @contextmanager
    def gradebook(self) -> Iterator["Gradebook"]:
        # nbgrader takes a second to import, which showing progress can do without.
        from gradschool_grader.grading.gradebook import open_gradebook

        with open_gradebook(self.root / "gradebook.db", self.course_id) as gradebook:
            yield gradebook

    @contextmanager
    def exclusive(self, wait_seconds: float = 0) -> Iterator[None]:
        """Held by whichever command is changing the records."""
        from filelock import FileLock, Timeout

        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / ".gradschool.lock")
        try:
            lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise CourseError(f"Another gradschool command is working in {self.root}.") from None
        try:
            yield
        finally:
            lock.release()

    def hand_in(
        self, student: str, lesson: Lesson, files: Mapping[str, bytes], when: datetime
    ) -> None:
        """Make these files the student's submission. The one before moves to `earlier/`."""
        folder = self.folder("submitted", student, lesson)
        draft = self.root / ".incoming"
        shutil.rmtree(draft, ignore_errors=True)
        stamp = when.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f UTC")
        for name, content in {**files, TIMESTAMP: stamp.encode()}.items():
            write_file(draft / name, content)
        if folder.exists():
            before = self.timestamp(student, lesson) or datetime.now(UTC)
            earlier = self.folder("earlier", student, lesson)
            earlier.mkdir(parents=True, exist_ok=True)
            folder.rename(unused_path(earlier / f"{before:%Y-%m-%d-%H%M%S}"))
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(folder)

    def timestamp(self, student: str, lesson: Lesson) -> datetime | None:
        """When the submission was handed in, in UTC, if that is known."""
        try:
            return parse_timestamp(
                (self.folder("submitted", student, lesson) / TIMESTAMP).read_text()
            )
        except (OSError, ValueError):
            return None

    def store(
        self, gradebook: "Gradebook", student: str, lesson: Lesson, result: Result, key: str = ""
    ) -> None:
        """Keep a result. `key` stands for all that it depends on, and is written last."""
        from gradschool_grader.grading.executed import notice_notebook
        from gradschool_grader.grading.gradebook import record

        folder = self.folder("autograded", student, lesson)
        (folder / "result.json").unlink(missing_ok=True)
        notebook = result.notebook or notice_notebook(lesson, result.message)
        write_file(folder / lesson.path.name, json.dumps(notebook, indent=1))
        self.copy_stamps(student, lesson, "autograded")
        when = self.timestamp(student, lesson)
        record(gradebook, student, lesson, result, when and when.replace(tzinfo=None))
        stored = {"format": _FORMAT, "key": key, "result": result.to_json()}
        write_file(folder / "result.json", json.dumps(stored, indent=1))

    def stored(self, student: str, lesson: Lesson, key: str | None = None) -> Result | None:
        """The latest result, unless `key` is given and it was kept under another."""
        stored = self._stored(student, lesson)
        try:
            return Result.from_json(stored["result"]) if key in (None, stored["key"]) else None
        except (KeyError, TypeError):
            return None

    def stored_key(self, student: str, lesson: Lesson) -> str:
        return self._stored(student, lesson).get("key", "")

    def _stored(self, student: str, lesson: Lesson) -> Json:
        path = self.folder("autograded", student, lesson) / "result.json"
        try:
            return dict(json.loads(path.read_text("utf-8")))
        except (OSError, ValueError, TypeError):
            return {}

    def copy_stamps(self, student: str, lesson: Lesson, stage: str) -> None:
        """nbgrader tells which submission a later stage belongs to by these two files."""
        for name in (TIMESTAMP, SECRET):
            source = self.folder("submitted", student, lesson) / name
            if source.is_file():
                write_file(self.folder(stage, student, lesson) / name, source.read_bytes())
            else:
                (self.folder(stage, student, lesson) / name).unlink(missing_ok=True)


def parse_timestamp(text: str) -> datetime:
    from nbgrader.utils import parse_utc

    try:
        return parse_utc(re.sub(r"\s+", " ", text.strip())).replace(tzinfo=UTC)
    except (OverflowError, TypeError) as error:
        raise ValueError(f"not a time: {text!r}") from error
