"""The notebook that JupyterLab opens on: a table of the lessons, and how to work through them."""

from collections.abc import Sequence
from urllib.parse import quote

from nbformat import NotebookNode, v4

from gradschool_grader.lessons.catalog import Lesson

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


def index_notebook(lessons: Sequence[Lesson]) -> NotebookNode:
    rows = [
        f"| [{lesson.name.partition('-')[0]} {lesson.title}]"
        f"({quote(lesson.name)}/{quote(lesson.name)}.ipynb) "
        f"| {lesson.master.lesson.get('summary', '')} "
        f"| {len(lesson.questions)} | {lesson.master.lesson.get('minutes', '')} |"
        for lesson in lessons
    ]
    cells = [
        v4.new_markdown_cell(_OPENING + "\n".join(rows), id="lessons"),
        v4.new_markdown_cell(_METHOD, id="method"),
        v4.new_code_cell("from gradschool_grader import progress\n\nprogress()", id="progress"),
    ]
    return v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
