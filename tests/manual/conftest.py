import gc
import os
import sys
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from support.browser import Served
from support.projects import SANDBOX, stand_ins
from support.server import Server

import hardwon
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
    monkeypatch.setenv("HARDWON_SANDBOX", SANDBOX)
    _stand_in_for_coding_agents(tmp_path, monkeypatch)
    _warm_up()


def _stand_in_for_coding_agents(folder, monkeypatch):
    """`doctor` asks for their versions in the root folder, all of which the usual stand-ins would list."""
    stand_ins(folder, monkeypatch)
    (folder / "opencode").write_text("#!/bin/sh\nexit 1\n")
    for program in folder.iterdir():
        start, rest = program.read_text().split("\n", 1)
        program.write_text(f'{start}\n[ "$1" = --version ] && exec echo 0.0.0\n{rest}')
        program.chmod(0o755)


@cache
def _warm_up():
    """Load here, once, what each forked command would load at its first model call."""
    for module in ("hardwon.web.report", "hardwon.loops.calibrate.api", "hardwon.loops.compare.api"):
        import_module(module)
    with Server() as server, TemporaryDirectory() as state:
        for provider in ("openai", "anthropic"):
            hardwon.ask("Hello", model=f"{provider}:any@{server.url}", state=state)
    gc.freeze()  # Or each fork copies the memory that its collector visits.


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
