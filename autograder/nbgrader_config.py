"""Makes stock `nbgrader` and Formgrader work by gradschool's rules.

Name this folder in JUPYTER_CONFIG_PATH; nbgrader ignores `--config`. A class made by
`gradschool class init` has a file of its own that does the same.
"""

from pathlib import Path

from gradschool_grader.classroom.stock import configure

c = get_config()  # noqa: F821
configure(c)

if Path("solutions").is_dir() and not Path("source").is_dir():
    # Relative, because nbgrader puts these into a regular expression unescaped.
    c.CourseDirectory.source_directory = "solutions"
    c.CourseDirectory.release_directory = "notebooks"
