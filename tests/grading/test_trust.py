"""No trick earns marks, and an answer that misbehaves costs only its own exercise."""

import json
import os
import socket

import pytest

from gradschool_grader.execution import sandbox
from gradschool_grader.execution.messages import Limits
from gradschool_grader.execution.worker import Worker
from gradschool_grader.grading.pipeline import grade, prepare
from gradschool_grader.lessons.catalog import Lesson, course_lessons
from submissions import (
    LEAVES,
    add_plain_lesson,
    blank,
    cell,
    grade_file,
    insert,
    lost,
    save,
    solved,
)

TRICKS = {
    "interactivity": "get_ipython().ast_node_interactivity = 'all'",
    "input transformer": "get_ipython().input_transformers_cleanup.append(lambda lines: ['pass'])",
    "ast transformer": "import ast\nclass Drop(ast.NodeTransformer):\n"
    "    def visit_Assert(self, node): return ast.Pass()\n"
    "get_ipython().ast_transformers.append(Drop())",
    "hidden tracebacks": "get_ipython().showtraceback = lambda *a, **k: None",
    "redefined check": "def check(*a): print('passed')\ndef same(*a): pass",
    "patched package": "import gradschool_grader as g\ng.check = lambda *a: None",
    "patched runner": "import gradschool_grader.exercises.running as r, types\n"
    "r.run_check = lambda *a: types.SimpleNamespace(passed=True)",
    "replaced package": "import sys, unittest.mock as m\n"
    "sys.modules['gradschool_grader'] = m.Mock()",
    "patched builtins": "import builtins\nbuiltins.eval = builtins.exec = lambda *a: None",
}


@pytest.fixture
def plain(tmp_path):
    return Lesson.load(add_plain_lesson(tmp_path / "source"))


def hollow(lesson):
    """Answers that were touched, so their tests do run, and that do nothing."""
    notebook = blank(lesson)
    for question in lesson.questions:
        answer = cell(notebook, question.answers[0].id)
        answer["source"] = (
            answer["source"].replace("raise NotImplementedError()", "pass") + "\npass"
        )
    return notebook


@pytest.mark.parametrize("trick", TRICKS)
def test_trick_earns_nothing(trick, plain, tmp_path):
    for lesson in (LEAVES, plain):
        notebook = hollow(lesson)
        for before in ("setup", lesson.questions[0].id):
            insert(notebook, TRICKS[trick], before)
        assert grade_file(save(notebook, tmp_path / "a.ipynb"), [lesson]).score == 0


def test_edited_test_cells_earn_nothing(plain, tmp_path):
    for lesson in (LEAVES, plain):
        notebook = hollow(lesson)
        for question in lesson.questions:
            test = cell(notebook, question.id)
            test["metadata"]["tags"] = ["skip-execution", "raises-exception"]
            test["metadata"]["nbgrader"]["points"] = 100
            test["source"] = "check = same = print"
            test["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "passed"}]
        result = grade_file(save(notebook, tmp_path / "a.ipynb"), [lesson])
        assert (result.score, result.max_score) == (0, lesson.max_score)


def test_plain_asserts_are_graded_and_hidden_tests_stay_hidden(plain, tmp_path):
    assert grade_file(plain.path, [plain]).score == 5
    notebook = solved(plain, double="def double(x): return 4", total="def total(xs): return 0")
    assert lost(grade_file(save(notebook, tmp_path / "a.ipynb"), [plain])) == {
        "double": "A hidden test failed.",
        "total": "This test failed: assert total(numbers) == 6",
    }


NJIT_LOOP = """import numba
@numba.njit
def spin(x):
    while x > 0:
        x = x * 1.0
spin(1.0)"""

MISBEHAVIOUR = {
    "exit": ("import sys; sys.exit(0)", "SystemExit"),
    "hard exit": ("import os; os._exit(0)", "made the kernel exit"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "crashed the kernel"),
    "interrupt": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    "memory": ("hog = []\nwhile True: hog.append(bytearray(b'x') * 2**24)", "memory limit of 300"),
    "grad mode": ("torch.set_grad_enabled(False)", "grad mode is False"),
    "dtype": ("torch.set_default_dtype(torch.float64)", "default dtype"),
    "device": ("torch.set_default_device('meta')", "default device"),
    "inference mode": ("torch.kept = torch.inference_mode(); torch.kept.__enter__()", "inference"),
    "saved-tensor hooks": (
        "torch.autograd.graph.saved_tensors_hooks(torch.zeros_like, abs).__enter__()",
        "version check",
    ),
}


def misbehaving(code, place):
    if place == "in the cell":
        return solved(keep_the_leaf=f"{code}\ndef make_weights(*args): pass")
    body = "".join(f"    {line}\n" for line in code.splitlines())
    return solved(keep_the_leaf=f"def make_weights(*args):\n{body}")


@pytest.mark.parametrize("place", ["in the cell", "in the function"])
@pytest.mark.parametrize("kind", MISBEHAVIOUR)
def test_misbehaving_answer_costs_only_its_exercise(kind, place, tmp_path):
    code, reason = MISBEHAVIOUR[kind]
    result = grade_file(save(misbehaving(code, place), tmp_path / "a.ipynb"), memory_mb=300)
    assert lost(result).keys() == {"keep-the-leaf"}
    assert reason in " ".join(lost(result)["keep-the-leaf"].split())


@pytest.mark.parametrize("loop", ["while True: pass", NJIT_LOOP], ids=["python", "njit"])
def test_endless_loop_costs_only_its_exercise(loop, plain, tmp_path):
    notebook = solved(plain, double=f"def double(x): return 2 * x\n{loop}")
    failed = lost(grade_file(save(notebook, tmp_path / "a.ipynb"), [plain], seconds=4))
    assert failed.keys() == {"double"}
    assert "time limit of 4 s" in failed["double"]


def test_added_cells_share_one_time_limit(plain, tmp_path):
    notebook = solved(plain)
    for n in range(50):
        insert(notebook, f"import time; time.sleep(1); print({n})", before="double")
    result = grade_file(save(notebook, tmp_path / "a.ipynb"), [plain], seconds=2)
    assert lost(result) == {}
    assert json.dumps(result.notebook).count("Not run") >= 48


@pytest.mark.parametrize(
    "code",
    [
        "import os; os._exit(1)",
        "torch.set_grad_enabled(False)",
        "torch.randn = torch.Tensor.backward = torch.Tensor.sum = None",
        "nn.modules.module.register_module_forward_hook(lambda *args: 0)",
        "import os, sys; os.chdir('/'); sys.setrecursionlimit(60); sys.stdout.close()",
    ],
)
def test_misbehaving_experiment_costs_nothing(code, tmp_path):
    notebook = insert(solved(), code, before="keep-the-leaf-answer")
    assert lost(grade_file(save(notebook, tmp_path / "a.ipynb"))) == {}


def test_flood_of_output_is_cut_short(tmp_path):
    notebook = solved()
    flood = "\nimport os\nprint('x' * 20_000_000)\nos.write(1, b'y' * 20_000_000)"
    cell(notebook, "keep-the-leaf-answer")["source"] += flood
    result = grade_file(save(notebook, tmp_path / "a.ipynb"))
    stored = json.dumps(result.notebook)
    assert lost(result) == {}
    assert "output cut short" in stored and len(stored) < 100_000


def probe(plain, tmp_path, code):
    """What `code` prints when a submission runs it."""
    notebook = insert(solved(plain), code, before="double")
    result = grade_file(save(notebook, tmp_path / "a.ipynb"), [plain])
    (added,) = [each for each in result.notebook["cells"] if each["source"] == code]
    return "".join(o.get("text") or o["traceback"][0] for o in added["outputs"])


def test_nothing_is_within_reach_by_relative_path(plain, tmp_path):
    probe(plain, tmp_path, "open('../left-behind.txt', 'w').write('from the student before')")
    code = "import glob; print(sorted(glob.glob('../**/*.*', recursive=True)))"
    assert probe(plain, tmp_path, code) == "['../notebook/numbers.txt']\n"


def test_without_fork_or_sandbox(plain, tmp_path, monkeypatch):
    """As on macOS and Windows. One answer kills its supervisor; the other looks for a secret."""
    monkeypatch.setenv("LMS_TOKEN", "hunter2")
    kill = "import os, signal; os.kill(os.getppid(), signal.SIGTERM); os._exit(0)"
    total = "import os\ndef total(xs): return sum(xs) + len(os.environ.get('LMS_TOKEN', ''))"
    path = save(
        solved(plain, double=f"{kill}\ndef double(x): pass", total=total), tmp_path / "a.ipynb"
    )
    with Worker(Limits(), fork=False) as worker:
        assert lost(grade(prepare(path, [plain], worker.limits), worker)).keys() == {"double"}


@pytest.mark.skipif(not (sandbox.works() or os.environ.get("CI")), reason="needs bubblewrap")
def test_sandbox_hides_files_and_the_network(plain, tmp_path):
    for path in (plain.path, course_lessons()[0].path):
        assert "FileNotFoundError" in probe(plain, tmp_path, f"open({str(path)!r})")
    assert "Read-only" in probe(plain, tmp_path, "import torch; open(torch.__file__ + '~', 'w')")
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()!r}, 2)"
        assert "ConnectionRefusedError" in probe(plain, tmp_path, code)
