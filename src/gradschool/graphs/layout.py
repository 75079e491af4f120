"""Run Graphviz in a child process, where a crash or a hang cannot take the caller with it."""

import shutil
import subprocess
import sys

TIME_LIMIT = 20.0

# Isolated, so that a file of the user's named like a standard module is not imported, and so
# the parent's import path is passed along.
_PYGRAPHVIZ = """
import os, sys
sys.path += sys.argv[2:]
import pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
sys.stdout.flush()
os._exit(0)
"""


class LayoutError(RuntimeError):
    """Graphviz is missing, failed or ran out of time."""


def render(source: str, image_format: str) -> bytes:
    """The image for some DOT source, by `dot` where that is installed, else by pygraphviz."""
    failures = []
    for name, command in _back_ends(image_format).items():
        try:
            done = subprocess.run(
                command, input=source.encode(), capture_output=True, timeout=TIME_LIMIT, check=False
            )
        except subprocess.TimeoutExpired:
            raise LayoutError(
                f"Graphviz did not finish the layout in {TIME_LIMIT:g} s. "
                "Draw a smaller part of the graph, or save the DOT source as a .dot file."
            ) from None
        except OSError as error:
            failures.append(f"{name} did not start ({error})")
            continue
        if done.returncode == 0 and done.stdout:
            return done.stdout
        last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        failures.append(f"{name} failed ({', '.join([f'exit {done.returncode}', *last_words])})")
    raise LayoutError(
        f"Graphviz could not make the {image_format.upper()} image: {'; '.join(failures)}. "
        "It needs pygraphviz 2.0 or later, or Graphviz's `dot` on PATH."
    )


def _back_ends(image_format: str) -> dict[str, list[str]]:
    paths = [path for path in sys.path if path and isinstance(path, str)]
    bundled = {"pygraphviz": [sys.executable, "-I", "-c", _PYGRAPHVIZ, image_format, *paths]}
    dot = shutil.which("dot")
    return {"dot": [dot, f"-T{image_format}"], **bundled} if dot else bundled
