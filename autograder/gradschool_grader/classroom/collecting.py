"""File what students handed in as `submitted/<student>/<lesson>/`. Nothing is thrown away."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from nbgrader.api import Gradebook

from gradschool_grader.classroom import exchange
from gradschool_grader.classroom.course import Course
from gradschool_grader.classroom.owners import Directory, Owner
from gradschool_grader.classroom.roster import enrol, enrolled, is_valid_id
from gradschool_grader.classroom.submission import REFUSED, copy_number, files_in
from gradschool_grader.classroom.uploads import Upload, open_uploads
from gradschool_grader.errors import CourseError
from gradschool_grader.execution.messages import Limits
from gradschool_grader.grading.answers import identify
from gradschool_grader.grading.records import SECRET, TIMESTAMP, parse_timestamp
from gradschool_grader.lessons.catalog import Lesson
from gradschool_grader.lessons.notebook_file import parse_notebook, unused_path, write_file


@dataclass
class Collected:
    new: Counter[str] = field(default_factory=Counter)
    """Submissions filed, by lesson."""
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Found:
    upload: Upload
    owner: Owner
    lesson: Lesson | None
    is_notebook: bool


def collect_files(
    course: Course, gradebook: Gradebook, path: Path, lesson: Lesson | None, limits: Limits
) -> Collected:
    """`lesson` is for files whose content and name do not say which lesson they answer."""
    report, roster = Collected(), enrolled(gradebook)
    names = [name for x in course.lessons for name in (x.name, x.path.stem)]
    directory = Directory(roster, sorted(names, key=len, reverse=True))
    with open_uploads(path, limits, report.problems) as uploads:
        if not uploads and not report.problems:
            raise CourseError(f"There are no files in {path}.")
        found = []
        for upload, parts in zip(uploads, _without_wrapper(uploads, directory), strict=True):
            try:
                found.append(
                    _Found(upload, directory.owner(parts), *_lesson(course, upload, lesson))
                )
            except CourseError as error:
                _set_aside(course, upload, str(error), report)
        for (student, name), items in _grouped(course, found, report).items():
            _file(course, student, course.chosen([name])[0], items, report)

    strangers = {item.owner.student for item in found if not item.owner.enrolled}
    strangers = {s for s in strangers if (course.root / "submitted" / s.id).is_dir()}
    enrol(gradebook, sorted(strangers, key=lambda student: student.id))
    if roster:
        report.problems += sorted(
            f"{s.id} was not on the roster, and was added." for s in strangers
        )
    return report


def collect_exchange(course: Course, lessons: Sequence[Lesson], limits: Limits) -> Collected:
    """Unlike `nbgrader collect`, this keeps the submission that a newer one replaces."""
    inbound, report = exchange.box(course.config, "inbound"), Collected()
    if not exchange.is_configured(course.config) or not inbound.is_dir():
        raise CourseError(
            "This class has released nothing to an exchange. Name a folder or a zip to collect."
        )
    by_name, arrivals = {lesson.name: lesson for lesson in lessons}, []
    for folder in inbound.glob("*+*+*"):
        student, name, stamp = folder.name.split("+")[:3]
        if name not in by_name:
            continue
        try:
            if not is_valid_id(student) or folder.is_symlink() or not (folder / TIMESTAMP).exists():
                raise ValueError
            arrivals.append((parse_timestamp(stamp), student, name, folder))
        except (ValueError, OSError):
            report.problems.append(f"{folder} is not a complete submission, and was skipped.")
    for when, student, name, folder in sorted(arrivals):
        latest = course.records.timestamp(student, by_name[name])
        if latest is not None and when <= latest:
            report.unchanged += when == latest
            continue
        if (owner := _owner_name(folder)) != student:
            report.problems.append(f"{student}'s {name} was handed in by the account {owner}.")
        with open_uploads(folder, limits, report.problems) as uploads:
            files = dict(_content(upload, upload.label, report) for upload in uploads)
        course.records.hand_in(student, by_name[name], files, when)
        report.new[name] += 1
    return report


def _owner_name(folder: Path) -> str:
    try:
        return folder.owner()
    except KeyError:
        return str(folder.stat().st_uid)


def _without_wrapper(uploads: Sequence[Upload], directory: Directory) -> list[tuple[str, ...]]:
    """Zipping a folder puts every path under that folder's name, which is no student's."""
    paths = [upload.parts for upload in uploads]
    while len({parts[0] for parts in paths}) == 1 and all(len(parts) > 1 for parts in paths):
        try:
            inner = {directory.owner(parts[1:]).student.id for parts in paths}
            if len(inner) < 2 or directory.owner(paths[0][:1]).enrolled:
                break
        except CourseError:
            if len({parts[1] for parts in paths if len(parts) > 2}) < 2:
                break
            if {parts[1] for parts in paths} & set(directory.lesson_names):
                break
        paths = [parts[1:] for parts in paths]
    return paths


def _lesson(course: Course, upload: Upload, given: Lesson | None) -> tuple[Lesson | None, bool]:
    """The lesson that a file answers, if anything says, and whether it is a notebook for it."""
    named = (x for x in course.lessons if x.name.casefold() in upload.label.casefold())
    likely = next(named, given)
    try:
        notebook = parse_notebook(upload.read(), upload.parts[-1])
    except CourseError:
        return likely, ".ipynb" in upload.parts[-1].casefold()
    try:
        return identify(notebook, upload.label, course.lessons, likely.name if likely else ""), True
    except CourseError:
        return likely, False  # some other notebook, which must not replace the lesson's


def _grouped(
    course: Course, found: Sequence[_Found], report: Collected
) -> dict[tuple[str, str], list[_Found]]:
    """A file that names no lesson goes with its owner's other files, else with everyone's."""
    own: dict[str, set[str]] = defaultdict(set)
    for item in found:
        if item.lesson is not None:
            own[item.owner.student.id].add(item.lesson.name)
    everyone = {name for names in own.values() for name in names}
    groups = defaultdict(list)
    for item in found:
        student = item.owner.student.id
        names = {item.lesson.name} if item.lesson else own.get(student) or everyone
        if student not in own and _is_stray(item):
            _set_aside(course, item.upload, "it is not a notebook, and names no student", report)
        elif len(names) != 1:
            _set_aside(
                course, item.upload, "nothing says which lesson it is for (--lesson)", report
            )
        else:
            groups[student, next(iter(names))].append(item)
    return groups


def _is_stray(item: _Found) -> bool:
    """A loose file such as `notes.txt`, whose name would otherwise be taken for a student's."""
    from_an_lms = item.owner.order or item.owner.student.last_name
    in_a_folder = len(item.upload.parts) > 1
    return not (item.owner.enrolled or item.is_notebook or from_an_lms or in_a_folder)


def _file(
    course: Course, student: str, lesson: Lesson, items: Sequence[_Found], report: Collected
) -> None:
    """Hand in each of a student's notebooks, oldest first, so that the latest stands."""
    notebooks = sorted(
        (item for item in items if item.is_notebook),
        key=lambda x: (x.owner.order, x.upload.when, copy_number(x.upload.parts[-1])),
    )
    extras = dict(
        _content(item.upload, _safe_name(item.upload.parts[-1]), report)
        for item in items
        if not item.is_notebook and item.upload.parts[-1] != TIMESTAMP
    )
    if len(notebooks) > 1:
        report.problems.append(
            f"{student} handed in {len(notebooks)} notebooks for {lesson.name}. "
            f"{notebooks[-1].upload.label} counts, and the others are in earlier/."
        )
    for item in notebooks or items[:1]:
        own = [_content(item.upload, lesson.path.name, report)] if item.is_notebook else []
        files = {**extras, **dict(own)}
        latest = course.records.timestamp(student, lesson)
        if _already_filed(course, student, lesson, files, item.upload.when, latest):
            report.unchanged += 1
            continue
        when = max(item.upload.when, latest + timedelta(seconds=1)) if latest else item.upload.when
        course.records.hand_in(student, lesson, files, when)
        report.new[lesson.name] += 1


def _already_filed(
    course: Course,
    student: str,
    lesson: Lesson,
    files: dict[str, bytes],
    when: datetime,
    latest: datetime | None,
) -> bool:
    """Collecting an old download again must not bring back work that has since been replaced."""
    folders = [course.records.folder("submitted", student, lesson)]
    if latest is not None and when <= latest:
        folders += course.records.folder("earlier", student, lesson).glob("*")
    wanted = {name: content for name, content in files.items() if name != SECRET}
    return any(
        wanted
        == {p.name: p.read_bytes() for p in files_in(folder) if p.name not in (TIMESTAMP, SECRET)}
        for folder in folders
        if folder.is_dir()
    )


def _content(upload: Upload, name: str, report: Collected) -> tuple[str, bytes]:
    """A file that cannot be taken leaves a note in its place, which grading gives as the cause."""
    try:
        return name, upload.read()
    except CourseError as error:
        report.problems.append(f"{upload.label}: {error}")
        return REFUSED, str(error).encode(errors="replace")


def _set_aside(course: Course, upload: Upload, cause: str, report: Collected) -> None:
    name, content = _content(upload, _safe_name("_".join(upload.parts)), report)
    path = course.root / "unmatched" / name
    if not path.exists() or path.read_bytes() != content:
        write_file(path := unused_path(path), content)
    report.problems.append(f"{upload.label} was put in unmatched/{path.name}: {cause}.")


def _safe_name(name: str) -> str:
    cleaned = re.sub(r"[^\w.() @-]", "_", name).strip(". ") or "file"
    if len(cleaned.encode()) <= 150:
        return cleaned
    return f"{hashlib.sha256(cleaned.encode()).hexdigest()[:8]}-{cleaned[-35:]}"
