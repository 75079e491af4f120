"""`gradschool class ...`: an instructor's commands."""

import os
import sys
from argparse import ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gradschool_grader.cli.options import Commands, add_limits, command, limits
from gradschool_grader.cli.progress_bar import follow
from gradschool_grader.errors import CourseError
from gradschool_grader.grading.report import printable
from gradschool_grader.lessons.notebook_file import write_file

if TYPE_CHECKING:
    from gradschool_grader.classroom.course import Course


def add_commands(commands: Commands) -> None:
    text = "Run a class: roster, release, collect, grade, feedback, export."
    group = commands.add_parser("class", help=text, description=text)
    steps = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    parser = command(steps, "init", init)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--course-id", default="gradschool", metavar="ID")
    parser.add_argument(
        "--exchange", type=Path, metavar="DIR", help="a folder shared with students"
    )

    command(steps, "roster", roster).add_argument("file", type=Path, metavar="CSV")
    command(steps, "release", release).add_argument("lessons", nargs="*", metavar="LESSON")

    parser = command(steps, "collect", collect)
    parser.add_argument("path", type=Path, nargs="?", metavar="PATH")
    parser.add_argument("--lesson", help="the lesson of any file that does not say which it is")
    add_limits(parser, "file_mb", "zip_mb")

    parser = command(steps, "grade", grade)
    parser.add_argument("lessons", nargs="*", metavar="LESSON")
    parser.add_argument(
        "--jobs", type=_count, metavar="N", help="default: one for each core, up to 8"
    )
    parser.add_argument("--force", action="store_true", help="also grade what has not changed")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="grade on this Dask cluster")
    add_limits(parser)

    command(steps, "feedback", feedback).add_argument("lessons", nargs="*", metavar="LESSON")

    parser = command(steps, "export", export)
    parser.add_argument("lessons", nargs="*", metavar="LESSON")
    parser.add_argument("--to", type=Path, required=True, metavar="FILE")
    parser.add_argument("--format", choices=("plain", "canvas", "moodle"), default="plain")


def init(arguments: Namespace) -> None:
    """Make a standard nbgrader course that holds every lesson, or add new lessons to one."""
    from gradschool_grader.classroom.course import create

    shared = arguments.exchange and arguments.exchange.resolve()
    course = create(arguments.folder.resolve(), arguments.course_id, shared)
    print(
        f"{course.root} has {len(course.lessons)} lessons. Run the other class commands inside it."
    )


def roster(arguments: Namespace) -> None:
    """Add or update students from a CSV file."""
    from gradschool_grader.classroom.roster import enrol, read_roster

    course, students = _course(), read_roster(arguments.file)
    with course.records.exclusive(), course.records.gradebook() as gradebook:
        added = enrol(gradebook, students)
    print(f"{len(students)} students: {added} added, {len(students) - added} known already.")


def release(arguments: Namespace) -> None:
    """Write the students' notebooks to release/, and send them to the exchange if there is one."""
    from gradschool_grader.classroom import exchange
    from gradschool_grader.classroom.course import generate

    course = _course()
    lessons = course.chosen(arguments.lessons)
    generate(course, lessons)
    shared = exchange.is_configured(course.config)
    for lesson in lessons:
        if shared:
            exchange.run("ReleaseAssignment", course.config, course.root, lesson.name)
        print(Path("release", lesson.relative_path))
    print("Students can fetch these now." if shared else "Give these files to your students.")


def collect(arguments: Namespace) -> None:
    """Take in a folder or a Canvas or Moodle zip; with no PATH, what is in the exchange."""
    from gradschool_grader.classroom.collecting import collect_exchange, collect_files

    course = _course()
    lessons = course.chosen([arguments.lesson] if arguments.lesson else [])
    chosen = limits(arguments, course.limits)
    with course.records.exclusive(), course.records.gradebook() as gradebook:
        if arguments.path is None:
            report = collect_exchange(course, lessons, chosen)
        else:
            lesson = lessons[0] if arguments.lesson else None
            report = collect_files(course, gradebook, arguments.path, lesson, chosen)
    counts = ", ".join(f"{count} for {name}" for name, count in sorted(report.new.items()))
    print(f"Collected {counts or 'nothing new'}; {report.unchanged} unchanged.")
    if report.problems:
        print(printable("\n  ".join(["Needs a person:", *dict.fromkeys(report.problems)])))


def grade(arguments: Namespace) -> None:
    """Grade what is new or changed, and sum up. An interrupted run carries on when run again."""
    from gradschool_grader.classroom import batch, pools
    from gradschool_grader.classroom.summary import lesson_summary

    course = _course()
    lessons = [lesson for lesson in course.chosen(arguments.lessons) if course.students_of(lesson)]
    if not lessons:
        print("Nothing has been handed in yet. Run `gradschool class collect` first.")
        return
    chosen = limits(arguments, course.limits)
    conditions = pools.Conditions(chosen, course.wants_sandbox, course.private_folders)
    say = partial(print, file=sys.stderr)
    with course.records.exclusive(), course.records.gradebook() as gradebook:
        entries = batch.due(course, gradebook, lessons, chosen, arguments.force)
        pool: batch.Pool
        if arguments.scheduler:
            address = arguments.scheduler
            pool = partial(pools.on_a_cluster, conditions=conditions, address=address, say=say)
        else:
            jobs = arguments.jobs or min(os.cpu_count() or 1, 8)
            pool = partial(pools.on_this_machine, conditions=conditions, jobs=jobs)
            if entries and (notice := course.sandbox_notice()):
                say(notice)
        follow(
            batch.grade_entries(course, gradebook, entries, chosen, pool), len(entries), "Grading"
        )
        total = sum(len(course.students_of(lesson)) for lesson in lessons)
        print(f"Graded {len(entries)}; skipped {total - len(entries)} unchanged.")
        for lesson in lessons:
            batch.apply_late_penalties(course, gradebook, lesson)
            print(f"\n{lesson_summary(course, gradebook, lesson)}")


def feedback(arguments: Namespace) -> None:
    """Write a page for each student to feedback/, and send it to the exchange if there is one."""
    from gradschool_grader.classroom.returning import return_feedback

    course = _course()
    with course.records.exclusive(), course.records.gradebook() as gradebook:
        lines = [
            line
            for lesson in course.chosen(arguments.lessons)
            for line in return_feedback(course, gradebook, lesson)
        ]
    print(printable("\n".join(lines)) or "Nothing has been graded yet.")


def export(arguments: Namespace) -> None:
    """Write the marks as CSV, for the named lessons or all that have submissions."""
    from gradschool_grader.classroom.marks import export_text, standings

    course = _course()
    lessons = [
        x for x in course.chosen(arguments.lessons) if arguments.lessons or course.students_of(x)
    ]
    if arguments.to.resolve() == course.root / "gradebook.db":
        raise CourseError("That is the gradebook itself. Choose another file.")
    with course.records.gradebook() as gradebook:
        rows = [row for lesson in lessons for row in standings(course, gradebook, lesson)]
    write_file(arguments.to, export_text(rows, arguments.format))
    statuses = sorted({row.status for row in rows})
    counts = ", ".join(f"{sum(row.status == s for row in rows)} {s}" for s in statuses)
    print(f"Wrote {arguments.to}: {counts or 'no marks yet'}.")


def _course() -> "Course":
    from gradschool_grader.classroom.course import Course

    return Course.find()


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)
