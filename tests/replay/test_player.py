"""The replay in a real browser, as a saved page and inside another page."""

import pytest
import torch

from gradschool import replay

pytestmark = pytest.mark.browser


def small():
    w = torch.tensor([1.0, 2.0], requires_grad=True)
    h = w * 3
    return replay((h * h).sum())


@pytest.fixture
def open_saved(page, tmp_path):
    file, problems = tmp_path / "replay.html", []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))

    def open_saved(shown):
        shown.save(file)
        page.goto(file.as_uri())

    yield open_saved
    assert problems == []


def lines(page, selector):
    return [text.strip() for text in page.locator(selector).all_text_contents()]


def test_buttons_and_keys_step_through_the_pass(page, open_saved):
    open_saved(small())
    assert lines(page, "#title") == ["Start"]
    assert not page.locator(".edge text").first.is_visible()
    assert not page.locator("#fault").is_visible()
    page.click("#next")
    page.keyboard.press("ArrowRight")
    assert lines(page, "#title") == ["MulBackward0"] == lines(page, ".current text")[:1]
    assert lines(page, ".edge.takes text") == ["[1, 1]"]
    assert lines(page, ".edge.sends text") == ["[3, 6]", "[3, 6]"]
    page.keyboard.press("ArrowRight")
    assert lines(page, "[data-tag=takes] span") == ["for h, summed from 2 edges"]
    assert "None" in lines(page, "#card-0 text")
    page.click("#card-0")
    assert lines(page, "#title") == ["AccumulateGrad of w"]
    assert "[18, 36]" in lines(page, "#card-0 text")
    page.click("#back")
    assert "None" in lines(page, "#card-0 text")
    for key, count in [("End", 5), ("ArrowRight", 5), ("ArrowLeft", 4), ("Home", 0)]:
        page.keyboard.press(key)
        assert lines(page, "#count") == [f"{count} / 5"]


def test_the_fault_in_a_large_graph_is_one_click_away(page, open_saved):
    y = torch.zeros(2, requires_grad=True)
    for i in range(5000):
        y = y.sqrt() if i == 2500 else y.neg()
    open_saved(replay(y.sum()))
    page.click("#fault")
    assert lines(page, "#title") == ["SqrtBackward0"] == lines(page, ".current text")[:1]
    assert "non-finite" in page.text_content("#note")
    card, pane = (page.locator(part).bounding_box() for part in (".current", "#picture"))
    assert pane["y"] <= card["y"] <= pane["y"] + pane["height"] - card["height"]
    page.keyboard.press("ArrowRight")
    assert "nodes folded" in lines(page, ".current text")[0]


def test_names_stay_text(page, open_saved):
    key = '</script><b>"$x'
    weights = {key: torch.ones(1, requires_grad=True)}
    open_saved(replay(weights[key].sum()))
    page.click("#card-0")
    assert lines(page, "#title") == [f"AccumulateGrad of weights[{key!r}]"]


def test_several_in_one_page_keep_to_themselves_and_follow_its_theme(page):
    output = small()._repr_mimebundle_()["text/html"]
    page.set_content(
        f'<body data-jp-theme-light="true"><div class="jp-Cell" tabindex="0">{output}</div>{output}'
        "<script>keys = []; document.onkeydown = (event) => keys.push(event.key)</script>"
    )
    first, second = page.main_frame.child_frames
    page.keyboard.press("ArrowRight")
    first.click("#title")
    page.keyboard.press("ArrowRight")
    assert (lines(first, "#count"), lines(second, "#count")) == (["1 / 5"], ["0 / 5"])
    page.keyboard.press("Shift+Enter")
    assert page.evaluate("keys") == ["ArrowRight", "Enter"]
    page.evaluate("document.body.dataset.jpThemeLight = 'false'")
    second.wait_for_selector("html.dark")
    second.wait_for_function("Math.abs(innerHeight - document.body.offsetHeight) < 3")
