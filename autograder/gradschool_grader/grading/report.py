"""A result as text, for a terminal or a cell's output."""

import re
from textwrap import indent

from gradschool_grader.grading.result import NOT_ATTEMPTED, Result, plain


def printable(text: str) -> str:
    """Without control characters, with which a student's text could take over a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def result_text(result: Result) -> str:
    if result.status == "unreadable":
        return printable(f"Not graded. {result.message}")
    lines = [f"{result.lesson}: {plain(result.score)} / {plain(result.max_score)}"]
    lines += [indent(result.message, "  ")] if result.message else []
    for mark in result.marks:
        score = "-" if mark.score is None else plain(mark.score)
        row = f"  {score!s:>2} / {plain(mark.max_score)!s:<2} {mark.title}"
        if mark.message == NOT_ATTEMPTED:
            lines.append(f"{row} (not attempted yet)")
        else:
            lines += [row, *(f"{'':12}{line}" for line in mark.explanation.splitlines())]
    return printable("\n".join(lines))
