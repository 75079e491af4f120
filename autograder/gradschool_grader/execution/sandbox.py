"""bubblewrap: no network, and of the file system only Python and one scratch folder."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gradschool_grader.lessons.catalog import MASTERS

SCRATCH = "/scratch"
NO_SANDBOX = (
    "Notebooks are not sandboxed here: their code runs with your own access to files and the "
    "network. On Linux, install bubblewrap (bwrap) to isolate them."
)

_SYSTEM = ("/usr", "/bin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu")
_ETC = ("alternatives", "fonts", "ld.so.cache", "localtime", "passwd")


def import_paths() -> list[Path]:
    """Where this process imports from, without the folder that it happened to start in."""
    paths = [Path(entry) for entry in sys.path if entry]
    installed = [p for p in paths if p.name in ("site-packages", "dist-packages") and p.is_dir()]
    specs = [find_spec(package) for package in ("gradschool", "gradschool_grader")]
    ours = [Path(spec.origin).parents[1] for spec in specs if spec and spec.origin]
    return list(dict.fromkeys([*installed, *ours]))


def command(scratch: Path, hidden: Sequence[Path] = ()) -> list[str]:
    """The words to put before a command. `hidden` folders look empty even inside a visible one."""
    python = [Path(sys.prefix), Path(sys.base_prefix), *import_paths()]
    visible = [*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC), *python]
    words = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1"]
    words += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"]
    masks = [
        folder
        for folder in (MASTERS, *(path.resolve() for path in hidden))
        if folder.is_dir() and any(path in folder.parents for path in visible)
    ]
    # Outer folders first, so that an environment kept inside a hidden folder still shows.
    for path in sorted({*visible, *masks}, key=lambda path: (len(path.parts), path)):
        words += ["--tmpfs", str(path)] if path in masks else ["--ro-bind-try", *[str(path)] * 2]
    if not any(path.is_relative_to("/tmp") for path in visible):
        words += ["--symlink", SCRATCH, "/tmp"]
    words += ["--bind", str(scratch), SCRATCH, "--chdir", SCRATCH]
    for path in {*masks, Path("/dev"), Path("/")}:
        words += ["--remount-ro", str(path)]
    return [*words, "--"]


@cache
def works() -> bool:
    """Whether bubblewrap is installed and allowed to make namespaces, which containers may deny."""
    if shutil.which("bwrap") is None:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        probe = [*command(Path(scratch)), sys.executable, "-c", "import gradschool"]
        return subprocess.run(probe, capture_output=True, check=False).returncode == 0
