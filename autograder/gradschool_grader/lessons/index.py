"""The notebook that JupyterLab opens on: a table of the lessons, and how to work through them."""

import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from gradschool_grader.lessons.catalog import Lesson

INDEX = Path("index.ipynb")
KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}

_OPENING = """\
# gradschool

A course on PyTorch's real autograd. Each lesson opens with a program that misbehaves, and ends \
with that program fixed and understood. Take them in order.

| Lesson | What it teaches | Exercises | Minutes |
|:--|:--|--:|--:|
"""

_METHOD = """\
## How a lesson works

1. Run the cells from the top, with Shift+Enter.
2. Write each answer in its cell and run it. The `check` cell below it says whether the answer is \
right and, if not, what went wrong. Check as often as you like.
3. When you are stuck, run `hint("2.3")` in a new cell, with the exercise's number. Each exercise \
has three hints, given one at a time.
4. Save the notebook and run its last cell to get marks and feedback. Only you see them.

## Your progress\
"""


def index_text(lessons: Sequence[Lesson]) -> str:
    rows = [
        f"| [{lesson.name.partition('-')[0]} {lesson.title}]"
        f"({quote(lesson.name)}/{quote(lesson.name)}.ipynb) "
        f"| {lesson.master.lesson.get('summary', '')} "
        f"| {len(lesson.questions)} | {lesson.master.lesson.get('minutes', '')} |"
        for lesson in lessons
    ]
    code = "from gradschool_grader import progress\n\nprogress()"
    cells = [
        _cell("markdown", "lessons", _OPENING + "\n".join(rows)),
        _cell("markdown", "method", _METHOD),
        {**_cell("code", "progress", code), "execution_count": None, "outputs": []},
    ]
    notebook = {
        "cells": cells,
        "metadata": {"kernelspec": KERNEL},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def _cell(kind: str, name: str, source: str) -> dict[str, object]:
    return {"cell_type": kind, "id": name, "metadata": {}, "source": source.splitlines(True)}
