"""Every master has the shape of a lesson, runs cleanly, and gives no solution away."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from gradschool_grader.exercises.cells import NO_ERROR, NO_WARNING
from gradschool_grader.exercises.exercise import lesson_exercises
from gradschool_grader.lessons.catalog import CHECKOUT, is_untouched
from gradschool_grader.lessons.code import defined_names, same_code
from gradschool_grader.lessons.notebook_file import read_notebook
from lessons.recorded import EACH_LESSON, LESSONS, solution


@EACH_LESSON
def test_exercises_match_their_checks(lesson):
    exercises = lesson_exercises(int(lesson.name[:2]))
    cells = lesson.master.cells
    assert 6 <= len(lesson.questions) <= 10
    assert sorted(question.number for question in lesson.questions) == sorted(exercises)
    for question in lesson.questions:
        exercise, (answer,) = exercises[question.number], question.answers
        assert question.title == f"{exercise.number} {exercise.title}"
        assert cells.index(answer) + 1 == cells.index(question.cell)
        assert (answer.id, question.cell.id) == (f"{question.id}-answer", question.id)
        assert question.cell.points > 0
        assert set(exercise.names) <= defined_names(answer.source)
        assert len(set(exercise.hints)) == 3


@EACH_LESSON
def test_only_an_answer_cell_defines_its_names(lesson):
    """Otherwise a blank answer could pass on another cell's work, or be replaced by it."""
    exercises = lesson_exercises(int(lesson.name[:2]))
    for question in lesson.questions:
        names = set(exercises[question.number].names)
        for cell in lesson.master.cells:
            if cell.kind == "code" and cell not in question.answers:
                assert not names & defined_names(cell.source), cell.id


@EACH_LESSON
def test_master_is_a_clean_source_notebook(lesson):
    notebook = nbformat.read(lesson.path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert lesson.master.lesson["name"] == lesson.name
    assert 45 <= lesson.master.lesson["minutes"] <= 75
    assert notebook.cells[-1].source == f'submit("{lesson.name}")'


@EACH_LESSON
def test_no_solution_is_released(lesson):
    released = read_notebook(CHECKOUT / "notebooks" / lesson.name / lesson.path.name)
    by_id = {cell.id: cell.source for cell in released.cells}
    everything = " ".join(" ".join(by_id.values()).split())
    assert not re.search("(BEGIN|END) (SOLUTION|STARTER|HIDDEN)", everything)
    for question in lesson.questions:
        (answer,) = question.answers
        assert is_untouched(answer, by_id[answer.id])
        assert not same_code(by_id[answer.id], solution(question))
        assert " ".join(solution(question).split()) not in everything


def run_in_a_kernel(path, folder, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder.parent / "numba"))
    notebook = nbformat.read(path, as_version=4)
    resources = {"metadata": {"path": str(folder)}}
    NotebookClient(notebook, allow_errors=True, timeout=300, resources=resources).execute()
    return [(cell, output) for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("folder", ["solutions", "notebooks"])
@EACH_LESSON
def test_runs_top_to_bottom(lesson, folder, tmp_path, monkeypatch):
    """No stray error or warning, with the solutions or without, and at least two pictures."""
    monkeypatch.setenv("GRADSCHOOL_WORKSPACE", str(tmp_path / "workspace"))
    path = CHECKOUT / folder / lesson.name / lesson.path.name
    outputs = run_in_a_kernel(path, tmp_path, monkeypatch)
    errors = {cell.id: output for cell, output in outputs if output.output_type == "error"}
    unattempted = {q.id for q in lesson.questions} if folder == "notebooks" else set()
    assert errors.keys() == unattempted, [error.evalue for error in errors.values()]
    assert all(error.traceback[0].endswith("not attempted yet") for error in errors.values())
    for cell, output in outputs:
        assert output.get("name") != "stderr", f"{cell.id}: {output.text}"
        assert NO_ERROR not in output.get("text", ""), cell.id
        assert NO_WARNING not in output.get("text", ""), cell.id
    kinds = [output.get("data", {}) for _, output in outputs]
    assert sum("image/svg+xml" in data or "image/png" in data for data in kinds) >= 2


def test_ids_and_numbers_are_for_ever():
    """Stored notebooks and gradebooks refer to them. Add lines to ids.txt; never change one."""
    listed = Path(__file__).with_name("ids.txt").read_text("utf-8").splitlines()
    now = [f"{x.name} {q.number} {q.id}" for x in LESSONS for q in x.questions]
    assert sorted(now) == sorted(listed)
