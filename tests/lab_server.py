"""A real JupyterLab on the loopback address, and a few ways to drive a notebook in it."""

import contextlib
import json
import os
import subprocess
import sys
import time

import psutil


@contextlib.contextmanager
def serving(folder, home, *command):
    """Run `gradschool lab`, or another command that starts JupyterLab. Gives its URL and token."""
    folders = ("CONFIG", "DATA", "RUNTIME")
    environment = {
        **os.environ,
        **{f"JUPYTER_{name}_DIR": str(home / name.lower()) for name in folders},
        "IPYTHONDIR": str(home / "ipython"),
    }
    options = [
        "--no-browser",
        "--port=0",
        # None of these is needed, and each would reach for the network.
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    home.mkdir(exist_ok=True)
    words = [*(command or [sys.executable, "-m", "gradschool_grader.cli", "lab"]), *options]
    with (home / "log").open("w") as log:
        server = subprocess.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield _address(server, home)
    finally:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(server.pid).children(recursive=True):
                child.kill()
        server.kill()
        server.wait()


def _address(server, home):
    for _ in range(1200):
        assert server.poll() is None, (home / "log").read_text()
        for path in (home / "runtime").glob("jpserver-*.json"):
            with contextlib.suppress(ValueError):
                info = json.loads(path.read_text())
                assert info["token"] and info["hostname"] == "localhost"
                return info["url"], info["token"]
        time.sleep(0.25)
    raise TimeoutError((home / "log").read_text())


class OpenNotebook:
    """A notebook that has a tab."""

    def __init__(self, page, file_name):
        self.page = page
        tab = page.locator("#jp-main-dock-panel .lm-TabBar-tab", has_text=file_name)
        self.panel = page.locator("#" + tab.get_attribute("data-id"))
        page.locator("#jp-main-statusbar").get_by_text("| Idle").wait_for()

    def cell(self, text):
        editor = self.page.locator(".jp-InputArea-editor", has_text=text)
        cell = self.panel.locator(".jp-CodeCell", has=editor).first
        outer = self.panel.locator(".jp-WindowedPanel-outer")
        outer.evaluate("node => node.scrollTop = 0")
        for _ in range(400):
            if cell.count() and cell.is_visible():
                cell.scroll_into_view_if_needed()
                return cell
            outer.evaluate("node => node.scrollTop += 400")
            self.page.wait_for_timeout(100)
        raise LookupError(text)

    def run(self, text, replacement=None):
        """Run the first cell that holds `text`, typing over it first if asked. Gives its output."""
        cell = self.cell(text)
        index = cell.get_attribute("data-windowed-list-index")
        cell = self.panel.locator(f'.jp-CodeCell[data-windowed-list-index="{index}"]')
        prompt = cell.locator(".jp-InputPrompt")
        before = prompt.inner_text()
        cell.locator(".cm-content").first.click()
        if replacement is not None:
            self.page.keyboard.press("ControlOrMeta+a")
            self.page.keyboard.insert_text(replacement)
        self.page.keyboard.press("ControlOrMeta+Enter")
        finished = "([node, before]) => /\\d/.test(node.innerText) && node.innerText != before"
        self.page.wait_for_function(finished, arg=[prompt.element_handle(), before])
        return cell.locator(".jp-OutputArea")

    def save(self):
        with self.page.expect_response(
            lambda r: r.request.method == "PUT" and "/contents/" in r.url
        ):
            self.page.keyboard.press("ControlOrMeta+s")
