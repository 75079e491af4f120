"""Grade a learner's own notebook into their private gradebook."""

from datetime import UTC, datetime
from pathlib import Path

from gradschool_grader.execution.messages import Limits
from gradschool_grader.execution.worker import Worker
from gradschool_grader.grading.feedback import write_feedback
from gradschool_grader.grading.gradebook import register
from gradschool_grader.grading.pipeline import Task, grade, prepare
from gradschool_grader.grading.result import Result
from gradschool_grader.learner.workspace import STUDENT, Workspace
from gradschool_grader.lessons.catalog import Lesson, course_lessons
from gradschool_grader.lessons.notebook_file import Unreadable

_WAIT_SECONDS = 120


def checked_task(lesson: Lesson, path: Path, limits: Limits) -> Task:
    """Raises `Unreadable` for a file that cannot be graded, so that it never replaces a mark."""
    task = prepare(path, course_lessons(), limits, expected=lesson)
    if isinstance(task, Result):
        raise Unreadable(f"{task.message}\nNothing was submitted, and your marks are as they were.")
    return task


def submit_alone(
    workspace: Workspace, lesson: Lesson, path: Path, limits: Limits
) -> tuple[Result, Path]:
    """Gives the result and the feedback page. The notebook itself is only read."""
    task, content = checked_task(lesson, path, limits), path.read_bytes()
    with Worker(limits) as worker:
        result = grade(task, worker)
    workspace.save_state(workspace.state())
    records = workspace.records
    with records.exclusive(_WAIT_SECONDS), records.gradebook() as gradebook:
        register(gradebook, lesson)
        records.hand_in(STUDENT, lesson, {lesson.path.name: content}, datetime.now(UTC))
        records.store(gradebook, STUDENT, lesson, result)
        return result, write_feedback(records, gradebook, STUDENT, lesson, result)
