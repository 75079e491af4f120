"""The examples in the manual run."""

import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "graphs.md"


def test_examples_run_in_order(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), flags=re.DOTALL)
    exec("\n".join(examples), {})
    assert sorted(file.name for file in tmp_path.iterdir()) == ["backward.html", "graph.svg"]
