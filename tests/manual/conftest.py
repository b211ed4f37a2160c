import os
import sys
import threading
from pathlib import Path

import pytest
from support.browser import Served
from support.projects import stand_ins

from hardwon.web.server import Viewer


@pytest.fixture(autouse=True)
def terminal(project, server, monkeypatch, tmp_path):
    """Every provider that a page names is the scripted server, and every coding agent is a stand-in."""
    if sys.platform != "linux":
        pytest.skip("The commands run in forks of the test, which only Linux allows.")
    for provider in ("OPENAI", "ANTHROPIC", "OLLAMA"):
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
    for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    stand_ins(tmp_path, monkeypatch)


class Browser:
    """What the reader does while `hardwon view` runs. It happens in the command's process."""

    def visit(self, served):
        served.get("/")


@pytest.fixture(autouse=True)
def browser(monkeypatch):
    """`hardwon view` serves until `browser.visit` returns. Replace that to do more than open the page."""
    browser, serve = Browser(), Viewer.run

    def serve_one_visit(viewer):
        thread = threading.Thread(target=serve, args=[viewer])
        thread.start()
        try:
            browser.visit(Served(viewer.address))
        finally:
            viewer.stop()
            thread.join()

    monkeypatch.setattr(Viewer, "run", serve_one_visit)
    return browser
