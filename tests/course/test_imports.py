"""Each tool imports by itself, whichever comes first, and none of them needs Jupyter."""

import subprocess
import sys

PROGRAM = """
import importlib, sys
for blocked in ("IPython", "nbformat", "nbgrader", "gradschool_grader"):
    sys.modules[blocked] = None
for package in ("graphs", "replayer", "explainer", "auditor", "internals"):
    importlib.import_module(f"gradschool.{package}")
    for name in [name for name in sys.modules if name.startswith("gradschool.")]:
        del sys.modules[name]
    del sys.modules["gradschool"]
print("imported")
"""


def test_any_tool_can_be_the_first_import():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "imported\n"
