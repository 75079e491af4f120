"""Start JupyterLab on a folder."""

import os
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote


def put_scripts_on_path() -> None:
    """nbgrader runs `alembic` by name, which fails in an environment that is not activated."""
    scripts = sysconfig.get_path("scripts")
    if os.environ.get("PATH", "").split(os.pathsep)[0] != scripts:
        os.environ["PATH"] = os.pathsep.join([scripts, os.environ.get("PATH", os.defpath)])


def lab_command(root: Path, page: Path | None, options: Sequence[str]) -> list[str]:
    """JupyterLab keeps its own defaults for the token and the address, unless `options` say."""
    defaults = {"--ServerApp.root_dir": f"={root}"}
    if page is not None:
        defaults["--LabApp.default_url"] = f"=/lab/tree/{quote(page.as_posix())}"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        defaults["--allow-root"] = ""
    given = {option.partition("=")[0] for option in options}
    if "--notebook-dir" in given:
        given.add("--ServerApp.root_dir")
    kept = [name + value for name, value in defaults.items() if name not in given]
    return [sys.executable, "-m", "jupyterlab", *kept, *options]


def run_lab(root: Path, page: Path | None, options: Sequence[str]) -> int:
    put_scripts_on_path()
    # Otherwise a `python3` kernel in the user's home, with no torch, could replace ours.
    environment = {"JUPYTER_PREFER_ENV_PATH": "1", **os.environ}
    command = lab_command(root, page, options)
    os.chdir(root)
    sys.stdout.flush()
    if sys.platform != "win32":
        os.execve(sys.executable, command, environment)
    return subprocess.call(command, env=environment)
