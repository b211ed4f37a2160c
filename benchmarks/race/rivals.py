"""Installing the peers, each in an environment of its own, and running them."""

import contextlib
import fcntl
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SKILLOPT = ("https://github.com/microsoft/SkillOpt", "v0.2.0", "SkillOpt.source")
"""Its wheel lacks its prompts and default settings, so it is installed from a clone, as its guide says."""
REQUIREMENTS = {
    "gepa": ["gepa==0.1.4", "openai==3.76.1"],
    "dspy": ["dspy==3.5.1", "optuna==5.1.0"],
    "ace": ["ace-framework==0.13.0", "pydantic-ai-slim==2.85.0", "litellm==1.115.1", "openai==3.76.1"],
    "skillopt": [f"--editable={SKILLOPT[2]}", "openai==3.76.1"],
}
WRAPPING = {"dspy": 32}
"""The reply tokens that a peer gets on top, if its format wraps the answer."""

# Nothing else of this environment reaches a peer, so it has no key and no settings.
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
    "PYTHONWARNINGS": "ignore",
}


@contextlib.contextmanager
def locked(folder):
    """Wait until no other process works in a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def installed(peer, home, python):
    """Return the Python of a peer's environment, which is made if it is not there."""
    own, mark = home / peer / "bin/python", home / peer / "requirements.json"
    with locked(home):
        if mark.exists() and json.loads(mark.read_text("utf-8")) == REQUIREMENTS[peer]:
            return own
        print(f"Installing {peer} into {home / peer}", file=sys.stderr)
        repository, tag, clone = SKILLOPT
        if peer == "skillopt" and not (home / clone).exists():
            _run("git", "clone", "--quiet", "--depth=1", f"--branch={tag}", repository, clone, cwd=home)
        _run(python, "-m", "venv", "--without-pip", home / peer)
        pip = [sys.executable, "-m", "pip", "--python", own]
        _run(*pip, "install", "--quiet", "--no-compile", *REQUIREMENTS[peer], cwd=home)
        mark.write_text(json.dumps(REQUIREMENTS[peer]), "utf-8")
    return own


def run_peer(peer, home, python, job, folder):
    """Return a peer's outputs for the test inputs, with its versions. What it learned stays in `folder`."""
    own, script = installed(peer, home, python), Path(__file__).absolute().parent / f"peers/run_{peer}.py"
    with tempfile.TemporaryDirectory() as empty, (folder / "log.txt").open("w") as log:
        ended = subprocess.run(
            [own, script],
            input=json.dumps(job | {"folder": str(folder)}).encode(),
            stdout=log,
            stderr=log,
            cwd=empty,
            env=QUIET | {"HOME": empty, "PATH": os.defpath},
        )
    if ended.returncode:
        raise SystemExit(f"{peer} ended with status {ended.returncode}. See {log.name}.")
    return json.loads((folder / "outputs.json").read_text("utf-8"))


def _run(*command, cwd=None):
    try:
        subprocess.run(command, cwd=cwd, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"A peer could not be installed: {error}") from error
