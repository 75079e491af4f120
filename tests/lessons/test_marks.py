"""Through the real grader: masters score full marks, and blank or hollow notebooks score 0."""

import re

from gradschool_grader.lessons.catalog import CHECKOUT
from lessons.recorded import EACH_LESSON
from submissions import blank, cell, grade_file, lost, save


@EACH_LESSON
def test_master_scores_full_marks(lesson):
    result = grade_file(lesson.path)
    assert (result.lesson, lost(result), result.message) == (lesson.name, {}, "")
    assert result.score == result.max_score > 0


@EACH_LESSON
def test_released_notebook_scores_nothing(lesson):
    result = grade_file(CHECKOUT / "notebooks" / lesson.relative_path)
    assert (result.lesson, result.score) == (lesson.name, 0)
    assert {mark.message for mark in result.marks} == {"Not attempted yet."}


@EACH_LESSON
def test_answers_that_merely_pass_score_nothing(lesson, tmp_path):
    notebook = blank(lesson)
    for question in lesson.questions:
        (answer,) = question.answers
        hollow = re.sub(r"### BEGIN SOLUTION.*?### END SOLUTION", "pass", answer.source, flags=re.S)
        cell(notebook, answer.id)["source"] = hollow
    result = grade_file(save(notebook, tmp_path / "hollow.ipynb"))
    assert (result.lesson, result.score) == (lesson.name, 0)
