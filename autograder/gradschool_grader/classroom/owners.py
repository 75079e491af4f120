"""Whose file is this? Going by how Canvas, Moodle and people name what they hand in."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gradschool_grader.classroom.roster import Student, is_valid_id, squash
from gradschool_grader.errors import CourseError

# lastfirst_[LATE_]userid_attachmentid_original-name
_CANVAS = re.compile(r"(?P<name>[^_]*)_(?:late_)?(?P<user>\d+)_(?P<order>\d+)_.+", re.I)
# Full Name_participantid_assignsubmission_file...
_MOODLE = re.compile(r"(?P<name>.+)_(?P<participant>\d+)_assignsubmission_\w+")
_WRAPPERS = {"submitted", "submissions", "submission"}


@dataclass(frozen=True)
class Owner:
    student: Student
    enrolled: bool
    order: int = 0
    """Canvas numbers its attachments as they arrive."""


class Directory:
    """Finds students by their id, LMS number, address or name."""

    def __init__(self, students: Sequence[Student], lesson_names: Sequence[str]) -> None:
        self.lesson_names = lesson_names
        self.by_id = {student.id.casefold(): student for student in students}
        self.by_lms_id = {s.lms_user_id: s for s in students if s.lms_user_id}
        self.participants: dict[tuple[str, ...], str] = {}
        self.newcomers: dict[str, str] = {}
        self.by_alias: dict[str, set[Student]] = defaultdict(set)
        for s in students:
            names = (s.first_name + s.last_name, s.last_name + s.first_name)
            for alias in (s.id, s.email, s.email.partition("@")[0], *names):
                if squash(alias):
                    self.by_alias[squash(alias)].add(s)

    def owner(self, parts: Sequence[str]) -> Owner:
        """Raises `CourseError` if the path names nobody, or could name two people."""
        parts = [unicodedata.normalize("NFC", part) for part in parts]
        for depth, part in enumerate(parts):
            if found := _MOODLE.match(part):
                download = (*parts[:depth], squash(found["name"]))
                if (
                    self.participants.setdefault(download, found["participant"])
                    != found["participant"]
                ):
                    raise CourseError(f"two people in this download are called {found['name']}")
                return self._moodle(found["name"])
            if found := _CANVAS.fullmatch(part):
                return self._canvas(found["name"], found["user"], int(found["order"]))
            if student := self.by_id.get(part.casefold()):
                return Owner(student, True)
        labels = [label for label in map(self._without_lesson, parts) if squash(label)]
        labels = [label for label in labels if label.casefold() not in _WRAPPERS]
        for label in labels:
            if student := self.by_id.get(label.casefold()) or self._only(label):
                return Owner(student, True)
        if not labels:
            raise CourseError("its name and folders do not say whose it is")
        # In a file's own name, such as `ada_final.ipynb`, one word may be enough.
        words = {self.by_id.get(w.casefold()) for w in re.split(r"[\s_()]+", labels[-1])} - {None}
        if len(labels) == 1 and len(words) == 1 and (student := words.pop()):
            return Owner(student, True)
        return Owner(Student(_as_id(labels[0])), False)

    def _moodle(self, name: str) -> Owner:
        if student := self._only(name):
            return Owner(student, True)
        first, _, last = name.rpartition(" ")
        return Owner(Student(_as_id(name), first, last), False)

    def _canvas(self, name: str, user: str, order: int) -> Owner:
        student = self.by_lms_id.get(user) or self.by_id.get(user) or self._only(name, user)
        if student is not None:
            return Owner(student, True, order)
        # A name serves as an id only for the first person who has it.
        is_free = (
            name.casefold() not in self.by_id and self.newcomers.setdefault(name, user) == user
        )
        fresh = _as_id(name) if squash(name) and is_free else user
        return Owner(Student(fresh, lms_user_id=user), False, order)

    def _only(self, alias: str, lms_id: str = "") -> Student | None:
        found = self.by_alias.get(squash(alias), set())
        found = {s for s in found if not lms_id or s.lms_user_id in ("", lms_id)}
        if len(found) > 1:
            raise CourseError(f"{alias} could be {' or '.join(sorted(s.id for s in found))}")
        return next(iter(found), None)

    def _without_lesson(self, part: str) -> str:
        text = re.sub(
            r"( ?\(\d+\))?\.(ipynb(\.\w+)?|zip|pdf|html|py|txt|docx)$", "", part, flags=re.I
        )
        for name in self.lesson_names:
            text = re.sub(rf"{re.escape(name)}(-(Copy)?\d{{1,2}}$)?", "", text, flags=re.I)
        return text.strip(" _-.")


def _as_id(label: str) -> str:
    if is_valid_id(label) and " " not in label:
        return label
    return re.sub(r"\W+", "-", label.casefold()).strip("-")[:100] or "unnamed"
