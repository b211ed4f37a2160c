import gc
import itertools
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from support.server import Server
from support.world import World

import hardwon
from hardwon.models.profile import Profile

collect_ignore = ["programs", "toolchains"]  # They belong to `make test-agents` and `make test-toolchains`.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

_AMBIENT = (
    "HARDWON_",
    "XDG_",
    "OPENAI_",
    "ANTHROPIC_",
    "OLLAMA_",
    "HF_",
    "GIT_",
    "CLAUDE_",
    "CODEX_",
    "GEMINI_",
    "MSWEA_",
    "OTEL_",
    "SSL_CERT_",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays for good, so the garbage collector need not walk it, here or in a fork."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """Like `tmp_path_factory.mktemp`, which lists all earlier folders each time to find the next number."""
    parent, numbers = tmp_path_factory.mktemp("tests"), itertools.count()

    def make(name):
        (folder := parent / f"{name}{next(numbers)}").mkdir(mode=0o700)
        return folder

    return make


@pytest.fixture(autouse=True)
def project(new_folder, monkeypatch):
    """Every test gets an empty project and home, and none of this machine's keys or settings."""
    for name in list(os.environ):
        if name.startswith(_AMBIENT) or name.upper().endswith(("_KEY", "_TOKEN", "_PROXY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(new_folder("home")))
    # A version manager's `python3` is a script that takes longer to find Python than Python takes to start.
    monkeypatch.setenv("PATH", str(Path(sys.base_prefix, "bin")), prepend=os.pathsep)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("hardwon.models.connection.BACKOFF", 0.001)
    folder = new_folder("project")
    monkeypatch.chdir(folder)
    imported = set(sys.modules)
    yield folder
    # `py:bot:answer` imports from the current folder, and the next test has another `bot.py`.
    sys.path[:] = [entry for entry in sys.path if not Path(entry).is_relative_to(folder)]
    for name in sys.modules.keys() - imported:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(f"{folder}{os.sep}"):
            del sys.modules[name]


@pytest.fixture
def playbook(project):
    return hardwon.Playbook.open()


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def world(server):
    """A scripted job, played by the loopback server."""
    return World(server)


@pytest.fixture
def weak(world, monkeypatch):
    """The same job, played by a model whose profile is not strong."""
    monkeypatch.setattr("hardwon.models.specs.Profile", lambda: Profile(strong=False))
    return world
