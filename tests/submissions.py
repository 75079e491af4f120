"""Notebooks as learners hand them in, and the command line as they run it."""

import atexit
import contextlib
import copy
import io
import json
from functools import cache
from types import SimpleNamespace

from nbformat import v4

from gradschool_grader.cli import main
from gradschool_grader.execution import sandbox
from gradschool_grader.execution.messages import Limits
from gradschool_grader.execution.worker import Worker
from gradschool_grader.grading.pipeline import grade, prepare
from gradschool_grader.lessons.catalog import Lesson, course_lessons, find_lesson
from gradschool_grader.lessons.index import KERNEL
from gradschool_grader.lessons.release import release
from lessons.recorded import solution

LEAVES = find_lesson("02-leaves")
FULL = LEAVES.max_score


@cache
def _released(path):
    return json.loads(json.dumps(release(Lesson.load(path))))


def blank(lesson=LEAVES):
    return copy.deepcopy(_released(lesson.path))


def solved(lesson=LEAVES, **replaced):
    """Right answers throughout, except those given here as `exercise_id=source`."""
    notebook = blank(lesson)
    for question in lesson.questions:
        source = replaced.pop(question.id.replace("-", "_"), solution(question))
        cell(notebook, question.answers[0].id)["source"] = source
    assert not replaced
    return notebook


def cell(notebook, name):
    return next(each for each in notebook["cells"] if each.get("id") == name)


def insert(notebook, source, before=None):
    """Add a cell of the learner's own, at the end unless `before` names a cell."""
    cells = notebook["cells"]
    position = cells.index(cell(notebook, before)) if before else len(cells)
    cells.insert(position, dict(v4.new_code_cell(source, id=f"added-{len(cells)}")))
    return notebook


def save(notebook, path, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook, ensure_ascii=False, indent=1), encoding)
    return path


def nbgrader_cell(name, source, kind="code", **flags):
    meta = {"grade": False, "locked": False, "solution": False, "task": False, **flags}
    make = v4.new_code_cell if kind == "code" else v4.new_markdown_cell
    return make(
        source, id=name, metadata={"nbgrader": {**meta, "grade_id": name, "schema_version": 3}}
    )


def plain_master():
    """A lesson as any nbgrader user would write one: asserts, a hidden test and a data file."""
    body = "    ### BEGIN SOLUTION\n    return {}\n    ### END SOLUTION"
    hidden = "### BEGIN HIDDEN TESTS\nassert double(1234) == 2468\n### END HIDDEN TESTS"
    cells = [
        v4.new_markdown_cell("# Sums\n\n### Double", id="title"),
        nbgrader_cell(
            "setup", "def same(a, b):\n    assert a == b, f'{a} is not {b}'", locked=True
        ),
        nbgrader_cell("double-answer", "def double(x):\n" + body.format("x * 2"), solution=True),
        nbgrader_cell("double", f"same(double(2), 4)\n{hidden}", grade=True, locked=True, points=2),
        v4.new_code_cell("numbers = [int(n) for n in open('numbers.txt')]", id="numbers"),
        nbgrader_cell("total-answer", "def total(xs):\n" + body.format("sum(xs)"), solution=True),
        nbgrader_cell("total", "assert total(numbers) == 6", grade=True, locked=True, points=3),
    ]
    return v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})


def add_plain_lesson(source_folder, master=None):
    path = save(master or plain_master(), source_folder / "sums" / "sums.ipynb")
    path.with_name("numbers.txt").write_text("1\n2\n3\n")
    return path


@cache
def _started_worker():
    worker = Worker(Limits(), sandbox.works())
    atexit.register(worker.close)
    return worker


def shared_worker(**limits):
    """One warm worker for all the tests in this process."""
    worker = _started_worker()
    worker.limits = Limits(**{"seconds": 120, **limits})
    return worker


def grade_file(path, lessons=None, **limits):
    worker = shared_worker(**limits)
    return grade(prepare(path, lessons or course_lessons(), worker.limits), worker)


def lost(result):
    """The message of each exercise that did not get its points."""
    assert result.status == "graded", result.message
    return {mark.id: mark.message for mark in result.marks if mark.score != mark.max_score}


def gradschool(*words, status=0):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([str(word) for word in words])
    assert code == status, out.getvalue() + err.getvalue()
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())
