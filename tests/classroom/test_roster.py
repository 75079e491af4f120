"""Rosters load the same however a spreadsheet saved them, or fail naming the line."""

import unicodedata

import pytest

from gradschool_grader.classroom.roster import Student, read_roster
from gradschool_grader.errors import CourseError

CLEAN = "id,first_name,last_name,email\n007,Zoë,Müller,z@example.org\nb2,Bo,Ng,b@example.org\n"
STUDENTS = [
    Student("007", "Zoë", "Müller", "z@example.org"),
    Student("b2", "Bo", "Ng", "b@example.org"),
]
HEADER, ROWS = CLEAN.split("\n", 1)
FULL_NAMES = 'id,Name,email\n007,"Müller, Zoë",z@example.org\nb2,Bo Ng,b@example.org'

SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "tabs in utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r").encode(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "other headers": f"Student ID,FIRST NAME,Surname,E-mail Address\n{ROWS}".encode(),
    "blank rows": CLEAN.replace("\n", "\n,,,\n\n").encode(),
    "title rows": f"sep=,\nAutumn class, group 2\n\n{CLEAN}".encode(),
    "padding": CLEAN.replace(",", " , ").replace("\n", ",,\n").encode(),
    "kept zeros": CLEAN.replace("007", '="007"').encode(),
    "id as a decimal": CLEAN.replace("007", "007.0").encode(),
    "pasted twice": (CLEAN * 2).encode(),
    "full names": FULL_NAMES.encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_same_students(form, tmp_path):
    (path := tmp_path / "roster.csv").write_bytes(SAVED[form])
    assert read_roster(path) == STUDENTS


def test_canvas_gradebook_export(tmp_path):
    (path := tmp_path / "canvas.csv").write_text(
        "Student,ID,SIS User ID,SIS Login ID,Section,Quiz (12)\n"
        "    Points Possible,,,,,10\n"
        '"Ng, Bo",4711,900,b2,A,7\n'
        '"Student, Test",99,,abcdef,A,\n'
    )
    assert read_roster(path) == [Student("b2", "Bo", "Ng", lms_user_id="4711")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("first_name,last_name\nBo,Ng", "no header"),
        (HEADER, "no students"),
        ("id,name\n../up,Bo Ng", "line 2: '../up' cannot be an id"),
        ("id,name\n1.23E+11,Bo Ng", "has rounded the id"),
        ("id,name\n,Bo Ng", "line 2 has no id"),
        ("id,name\na,Bo Ng\nA,Al Ng", "lines 2 and 3"),
        ("id,name\na,Ng, Bo", "more values than the header"),
        ("PK\x03\x04", "is a workbook"),
    ],
)
def test_refusal_names_the_cause(text, cause, tmp_path):
    (path := tmp_path / "roster.csv").write_text(text)
    with pytest.raises(CourseError, match=cause):
        read_roster(path)
