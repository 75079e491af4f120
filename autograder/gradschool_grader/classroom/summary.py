"""What an instructor reads after a run: marks, misconceptions, and what needs a person."""

from collections import Counter
from textwrap import fill, shorten

from nbgrader.api import Gradebook

from gradschool_grader.classroom.course import Course
from gradschool_grader.classroom.marks import standings
from gradschool_grader.grading.report import printable
from gradschool_grader.grading.result import NOT_ATTEMPTED, plain
from gradschool_grader.lessons.catalog import Lesson

_COMMONEST = 5


def lesson_summary(course: Course, gradebook: Gradebook, lesson: Lesson) -> str:
    scores, missing, attention = [], [], []
    passed: Counter[str] = Counter()
    blank: Counter[str] = Counter()
    mistakes: Counter[tuple[str, str]] = Counter()
    for standing in standings(course, gradebook, lesson):
        name = standing.student.id
        if standing.status == "missing":
            missing.append(name)
        if (result := course.records.stored(name, lesson)) is None:
            continue
        notes = [result.message] if result.message else []
        notes += ["Some answers are to be marked in Formgrader."] * (
            standing.status == "needs-marking"
        )
        notes += ["A mark entered by hand was for earlier work."] * standing.review
        notes += [f"{mark.title}: {mark.diagnosis}" for mark in result.marks if mark.interrupted]
        attention += [f"{name}: {note}" for note in notes]
        scores += [] if standing.score is None else [standing.score]
        for mark in result.marks:
            passed[mark.id] += mark.score == mark.max_score
            blank[mark.id] += mark.message == NOT_ATTEMPTED
            if mark.diagnosis:
                mistakes[mark.title, mark.diagnosis] += 1

    mean = f", mean {sum(scores) / len(scores):.1f} of {plain(lesson.max_score)}" if scores else ""
    width = max((len(question.title) for question in lesson.questions), default=0)
    lines = [f"{lesson.name}: {len(scores)} graded{mean}", f"  {'':{width}}  points  passed  blank"]
    lines += [
        f"  {q.title:{width}}  {plain(q.cell.points):>6}  {passed[q.id]:>6}  {blank[q.id]:>5}"
        for q in lesson.questions
    ]
    common = [f"{n} x {title}: {why}" for (title, why), n in mistakes.most_common(_COMMONEST)]
    lines += _section("Commonest mistakes", common)
    lines += _section("Needs a person", attention)
    lines += _section(
        f"Nothing handed in ({len(missing)})", [", ".join(missing)] if missing else []
    )
    return printable("\n".join(lines))


def _section(title: str, items: list[str]) -> list[str]:
    wrapped = [
        fill(shorten(item[:2000], 400), 100, initial_indent=" " * 4, subsequent_indent=" " * 6)
        for item in items
    ]
    return [f"  {title}:", *wrapped] if items else []
