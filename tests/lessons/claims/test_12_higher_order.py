"""Lesson 12 needs no compiler, and its operators and compiled functions can be defined again."""

import pytest
import torch

from gradschool_grader.exercises.cells import NO_ERROR
from gradschool_grader.exercises.exercise import find_exercise
from gradschool_grader.exercises.running import run_check
from gradschool_grader.lessons.catalog import find_lesson
from lessons.recorded import run_cells


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_compiled_cells_run_twice_without_a_compiler(monkeypatch, capsys):
    for name in ("CC", "CXX", "PATH"):
        monkeypatch.setenv(name, "/nonexistent")
    source = {cell.id: cell.source for cell in find_lesson("12-higher-order").master.cells}
    cells = [source[name] for name in ("custom-operator", "operator-limits", "own-operator-answer")]
    # With a limit of one, any compilation left over from the first run fails the second.
    with torch.random.fork_rng(devices=[]), torch._dynamo.config.patch(recompile_limit=1):
        for _ in range(2):
            names = run_cells(source["setup"], *cells)
            verdict = run_check(find_exercise("12.7"), names)
            assert verdict.passed, str(verdict)
    assert NO_ERROR not in capsys.readouterr().out
