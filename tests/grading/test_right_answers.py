"""Right answers earn full marks, whatever has happened to the notebook around them."""

import copy
import json
import random

import pytest

from submissions import FULL, blank, cell, grade_file, insert, lost, save, solved

ANSWER = "keep-the-leaf-answer"
USES_HELPER = "def make_weights(rows, cols, dtype):\n    return small(rows, cols, dtype)"
HELPER = "def small(r, c, d):\n    return (torch.randn(r, c, dtype=d) * SCALE).requires_grad_()"


def strip_metadata(notebook):
    notebook["metadata"] = {}
    for each in notebook["cells"]:
        each["metadata"] = {}


def strip_ids(notebook):
    for each in notebook["cells"]:
        del each["id"]


def strip_both(notebook):
    strip_metadata(notebook)
    strip_ids(notebook)


def strip_both_and_shuffle(notebook):
    strip_both(notebook)
    random.Random(0).shuffle(notebook["cells"])


def reverse(notebook):
    notebook["cells"].reverse()


def keep_only_answers(notebook):
    notebook["cells"] = [each for each in notebook["cells"] if each["id"].endswith("-answer")]


def all_in_one_cell(notebook):
    keep_only_answers(notebook)
    source = "\n\n".join(each["source"] for each in notebook["cells"])
    notebook["cells"] = [{"cell_type": "code", "source": source}]


def duplicate_everything(notebook):
    notebook["cells"] = [copy.deepcopy(each) for each in notebook["cells"] for _ in range(2)]


def blank_copy_below(notebook):
    position = notebook["cells"].index(cell(notebook, ANSWER))
    notebook["cells"].insert(position + 1, cell(blank(), ANSWER))


def wrong_copy_at_the_end(notebook):
    notebook["cells"].append({**cell(notebook, ANSWER), "source": "def make_weights(*a): return 0"})


def answer_in_a_new_cell(notebook):
    insert(notebook, cell(notebook, ANSWER)["source"], before=ANSWER)
    cell(notebook, ANSWER)["source"] = cell(blank(), ANSWER)["source"]


def answer_made_markdown(notebook):
    cell(notebook, ANSWER)["cell_type"] = "markdown"


def old_schema(notebook):
    for each in notebook["cells"]:
        if meta := each["metadata"].get("nbgrader"):
            meta["schema_version"] = 1
            del meta["task"]


def junk_metadata(notebook):
    notebook["metadata"] = {"kernelspec": {"name": "no-such-kernel"}, "gradschool": 3}
    for each in notebook["cells"]:
        each["metadata"] = {"nbgrader": None, "tags": ["skip-execution"]}


def helpers_above(notebook):
    cell(notebook, ANSWER)["source"] = USES_HELPER
    insert(insert(notebook, "SCALE = 0.01", before=ANSWER), HELPER, before=ANSWER)


def helpers_at_the_end(notebook):
    cell(notebook, ANSWER)["source"] = USES_HELPER
    insert(insert(notebook, HELPER), "SCALE = 0.01")


def helper_in_an_edited_setup_cell(notebook):
    cell(notebook, ANSWER)["source"] = USES_HELPER
    cell(notebook, "setup")["source"] += f"\nSCALE = 0.01\n{HELPER}"


def uses_a_name_from_an_example(notebook):
    cell(notebook, ANSWER)["source"] = "size = len(rotation)\n" + cell(notebook, ANSWER)["source"]


def warns_and_prints(notebook):
    noise = "    import sys, warnings; warnings.warn('hm'); print('é', file=sys.stderr)\n"
    head, body = cell(notebook, ANSWER)["source"].split("\n", 1)
    cell(notebook, ANSWER)["source"] = f"{head}\n{noise}{body}"


def magics_and_failing_experiments(notebook):
    cell(notebook, ANSWER)["source"] = "%matplotlib inline\n" + cell(notebook, ANSWER)["source"]
    cell(notebook, ANSWER)["source"] += "\n%time draw(make_weights(1, 1, None))\n1 / 0"
    for source in ("hint('2.3')", "this is not python", "input()", "exit()", "submit('02-leaves')"):
        insert(notebook, source, before=ANSWER)


def windows_line_ends(notebook):
    for each in notebook["cells"]:
        each["source"] = each["source"].replace("\n", "\r\n").splitlines(keepends=True)


@pytest.mark.parametrize(
    "change",
    [
        strip_metadata,
        strip_ids,
        strip_both,
        strip_both_and_shuffle,
        reverse,
        keep_only_answers,
        all_in_one_cell,
        duplicate_everything,
        blank_copy_below,
        wrong_copy_at_the_end,
        answer_in_a_new_cell,
        answer_made_markdown,
        old_schema,
        junk_metadata,
        helpers_above,
        helpers_at_the_end,
        helper_in_an_edited_setup_cell,
        uses_a_name_from_an_example,
        warns_and_prints,
        magics_and_failing_experiments,
        windows_line_ends,
    ],
)
def test_after_a_change(change, tmp_path):
    change(notebook := solved())
    result = grade_file(save(notebook, tmp_path / "Untitled (1).ipynb"))
    assert (result.lesson, lost(result), result.score) == ("02-leaves", {}, FULL)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_in_another_encoding(encoding, tmp_path):
    notebook = solved()
    cell(notebook, ANSWER)["source"] += "\n# à la carte"
    result = grade_file(save(notebook, tmp_path / "lesson.ipynb", encoding))
    assert lost(result) == {}
    assert "à la carte" in result.marks[2].answer


WHOLE = json.dumps(solved()).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b" \n\x00\x00", "is empty"),
        (WHOLE[: len(WHOLE) // 2], "is truncated"),
        (WHOLE[:-1], "is truncated"),
        (WHOLE.replace(b'"cells": [', b'"cells": [,'), "is damaged"),
        (b'{\n<<<<<<< HEAD\n"cells": []}', "merge conflicts"),
        (b"%PDF-1.7 \xe2\xe3", "is a PDF"),
        (b"<!DOCTYPE html>", "an HTML page"),
        (b"import torch", "not JSON"),
        (b"[1, 2]", "no list of cells"),
        (b"[" * 100_000, "not a notebook"),
        (b'{"cells": []}', "an empty notebook"),
        (b'{"cells": [{"cell_type": "code", "source": "x = 1"}]}', "exercises of no lesson"),
        (WHOLE + b" " * 2**20, "over the limit of 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_has_a_cause_and_no_score(content, cause, tmp_path):
    (path := tmp_path / "02-leaves.ipynb").write_bytes(content)
    summary = grade_file(path, file_mb=1).summary()
    assert (summary["status"], summary["score"], summary["exercises"]) == ("unreadable", None, [])
    assert cause in summary["message"]


def test_deleted_answer_is_not_a_silent_zero(tmp_path):
    notebook = solved()
    notebook["cells"].remove(cell(notebook, ANSWER))
    ((name, message),) = lost(grade_file(save(notebook, tmp_path / "a.ipynb"))).items()
    assert (name, message[:19]) == ("keep-the-leaf", "No answer was found")


def test_syntax_error_is_named(tmp_path):
    notebook = solved(keep_the_leaf="def make_weights(rows, cols, dtype)\n    return 1")
    assert "SyntaxError" in lost(grade_file(save(notebook, tmp_path / "a.ipynb")))["keep-the-leaf"]
