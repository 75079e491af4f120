"""nbgrader's own pages, on a class of ours: Formgrader and Assignment List."""

import getpass

from playwright.sync_api import expect

from classroom.classes import WRONG_DOUBLE, marks, place, sums, use_exchange
from lab_server import serving
from submissions import gradschool


def test_autograde_and_override_in_formgrader(course, page, tmp_path):
    expect.set_options(timeout=120_000)
    place(course, "s2", b"\xef\xbb\xbf" + sums(course, double=WRONG_DOUBLE))
    with serving(course.root, tmp_path / "jupyter") as (url, token):
        page.goto(f"{url}?token={token}")
        page.goto(f"{url}formgrader/manage_submissions/sums")
        page.locator("td.autograde a").click()
        expect(page.get_by_text("Successfully autograded")).to_be_visible()
        assert marks(course)["s2"] == ("3", "graded")

        with course.records.gradebook() as gradebook:
            submission = gradebook.find_submission_notebook("sums", "sums", "s2").id
        page.goto(f"{url}formgrader/submissions/{submission}/")
        expect(page.locator("body")).to_contain_text("This test failed: same(double(2), 4)")
        page.wait_for_load_state("networkidle")
        for field, text in (("input#double", "1.5"), ("textarea#double-answer-comment", "Nearly.")):
            with page.expect_response(lambda response: response.request.method == "PUT"):
                page.locator(field).fill(text)
                page.locator(field).blur()
        page.screenshot(path=tmp_path / "formgrader.png")

    gradschool("class", "grade", "--force")
    gradschool("class", "feedback")
    assert marks(course)["s2"] == ("4.5", "graded")
    assert "Nearly." in (course.root / "feedback/s2/sums/sums.html").read_text("utf-8")


def test_fetch_and_submit_in_assignment_list(course, page, tmp_path):
    expect.set_options(timeout=120_000)
    shared, home = use_exchange(course), tmp_path / "student"
    gradschool("class", "release", "02-leaves")
    gradschool("init", home, "--exchange", shared)
    with serving(home, tmp_path / "jupyter") as (url, token):
        gradschool("class", "release", "sums")
        page.goto(f"{url}lab?token={token}")
        page.get_by_role("menuitem", name="Nbgrader").click()
        page.get_by_role("menuitem", name="Assignment List").click()
        page.locator("#released_assignments_list").get_by_role("button", name="Fetch").click()
        row = page.locator("#fetched_assignments_list > div", has_text="sums").first
        expect(row).to_be_visible()
        (home / "sums/sums.ipynb").write_bytes(sums(course))
        row.get_by_role("button", name="Submit").click()
        expect(page.locator("#submitted_assignments_list")).to_contain_text("sums")
        page.screenshot(path=tmp_path / "assignment-list.png")

    assert "1 for sums" in gradschool("class", "collect").out
    gradschool("class", "grade")
    assert marks(course)[getpass.getuser()] == ("5", "graded")
