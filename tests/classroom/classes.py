"""A small class to test on: lesson 02, and a lesson of the instructor's own."""

import csv
import json
import zipfile

import pytest

from gradschool_grader.classroom import course as course_module
from gradschool_grader.classroom.course import Course
from submissions import LEAVES, add_plain_lesson, gradschool, solved

ROSTER = """id,first_name,last_name,email,lms_user_id
s1,Zoë,One,s1@example.org,101
s2,Sam,Two,s2@example.org,102
s3,Sam,Two,s3@example.org,103
s4,Four,de la Test,s4@example.org,104
"""
WRONG_DOUBLE = "def double(x): return '<script>alert(1)</script>'"


@pytest.fixture
def course(tmp_path, monkeypatch):
    monkeypatch.setattr(course_module, "course_lessons", lambda: (LEAVES,))
    root = tmp_path / "classe d'été (1)"
    add_plain_lesson(root / "source")
    gradschool("class", "init", root)
    monkeypatch.chdir(root)
    (tmp_path / "roster.csv").write_text(ROSTER, "utf-8")
    gradschool("class", "roster", tmp_path / "roster.csv")
    return Course.find()


def sums(course, **replaced):
    """A submission of the instructor's lesson, as bytes."""
    return json.dumps(solved(course.chosen(["sums"])[0], **replaced)).encode()


def place(course, student, content, name="sums.ipynb", lesson="sums"):
    path = course.root / "submitted" / student / lesson / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def exported(course, *options):
    gradschool("class", "export", "--to", course.root / "marks.csv", *options)
    with (course.root / "marks.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def marks(course, lesson="sums"):
    return {row[0]: (row[2], row[4]) for row in exported(course)[1:] if row[1] == lesson}


def use_exchange(course):
    (shared := course.root.parent / "exchange").mkdir()
    with (course.root / "nbgrader_config.py").open("a") as config:
        config.write(f"c.Exchange.root = {str(shared)!r}\n")
    return shared
