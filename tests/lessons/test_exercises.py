"""Every exercise accepts right answers, and refuses wrong ones for the right reason."""

import re
from functools import cache

from gradschool_grader.exercises.exercise import find_exercise
from gradschool_grader.lessons.catalog import find_lesson
from gradschool_grader.lessons.release import release
from lessons.recorded import EACH_EXERCISE, recorded, solution, verdict


def one_line(text):
    return " ".join(str(text).split())


@cache
def released_answers(name):
    return {cell.id: cell.source for cell in release(find_lesson(name)).cells}


def released(lesson, question):
    return released_answers(lesson.name)[question.answers[0].id]


@EACH_EXERCISE
def test_solution_passes_on_its_own_whatever_the_seed(lesson, question):
    for seed in (0, 1, 2):
        result = verdict(lesson, question, solution(question), seed)
        assert result.passed, f"seed {seed}: {result}"


@EACH_EXERCISE
def test_other_right_answers_pass(lesson, question):
    answers = recorded(lesson, question, "right")
    assert answers
    for answer in answers:
        assert answer["code"].strip() != solution(question).strip()
        result = verdict(lesson, question, answer["code"])
        assert result.passed, f"{answer['code']}\n{result}"


@EACH_EXERCISE
def test_each_wrong_answer_gets_its_own_diagnosis(lesson, question):
    answers = recorded(lesson, question, "wrong")
    diagnoses = {answer["diagnosis"] for answer in answers}
    assert len(diagnoses) >= 2
    for answer in answers:
        result = verdict(lesson, question, answer["code"])
        assert result.status == "not yet", f"{answer['code']}\n{result}"
        given = {diagnosis for diagnosis in diagnoses if diagnosis in one_line(result)}
        assert given == {answer["diagnosis"]}, f"{answer['code']}\n{result}"


@EACH_EXERCISE
def test_untouched_answer_is_not_attempted(lesson, question):
    result = verdict(lesson, question, released(lesson, question))
    assert result.status == "not attempted yet", str(result)


@EACH_EXERCISE
def test_answer_that_merely_passes_fails(lesson, question):
    source = question.answers[0].source
    hollow = re.sub(r"### BEGIN SOLUTION.*?### END SOLUTION", "pass", source, flags=re.S)
    stubs = [f"def {name}(*args, **kwargs): pass" for name in find_exercise(question.number).names]
    for code in (hollow, "\n".join(stubs)):
        assert not verdict(lesson, question, code).passed
