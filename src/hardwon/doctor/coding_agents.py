"""Checks of each coding agent: its version, Hardwon's hooks in it, and its latest transcript."""

import re
import shlex
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from hardwon.config import Config
from hardwon.connect.agent_settings import home_of
from hardwon.connect.hook_trust import obstacle
from hardwon.connect.install import Installation, InstalledHook
from hardwon.core.coding_agents import CODING_AGENTS
from hardwon.core.event_loops import run_to_end
from hardwon.core.text import count
from hardwon.doctor.findings import Finding
from hardwon.sandbox.process import run_command
from hardwon.store.project import Project
from hardwon.transcripts.formats import claude_code
from hardwon.transcripts.homes import find_transcripts
from hardwon.transcripts.paths import Candidate
from hardwon.transcripts.source import Source, Unreadable
from hardwon.transcripts.transcript import NO_STEPS, Transcript, not_understood

TESTED_OPENCODE = "1.19.5"
_VERSION_SECONDS = 30
_UPGRADE = "Upgrade Hardwon. Until then, `reflect` may miss what went wrong in such transcripts."


def check_coding_agents(config: Config) -> Iterator[Finding]:
    """Yield the findings for each agent. Of the agent itself, it runs only `--version`."""
    project = config.settings.project
    transcripts = find_transcripts(project).candidates
    for agent, kind in CODING_AGENTS.items():
        hooks = Installation(agent, project, shared=False).installed_hooks()
        # Antigravity saves its transcripts in Gemini CLI's folder too.
        folder = home_of(agent) / "tmp" if agent == "gemini-cli" else home_of(agent)
        own = [candidate for candidate in transcripts if candidate.path.is_relative_to(folder)]
        yield _version(agent, kind.program, kind.tested_version)
        if hooks or own or shutil.which(kind.program):
            yield from _hooks(agent, project, hooks)
            yield _transcript(agent, own)
    # OpenCode has no hook of ours, and its transcripts are sessions in a database.
    sessions = [candidate for candidate in transcripts if candidate.path.name.startswith("opencode")]
    if sessions or shutil.which("opencode"):
        yield _version("opencode", "opencode", TESTED_OPENCODE)
        yield _transcript("opencode", sessions)


def _version(agent: str, name: str, tested: str) -> Finding:
    if not (program := shutil.which(name)):
        return Finding(agent, "version", "skipped", f"`{name}` is not on the PATH.")
    command = shlex.join([str(Path(program).absolute()), "--version"])
    # Not in the project, whose settings the agent might load.
    finished = run_to_end(run_command(command, timeout=_VERSION_SECONDS, cwd=Path("/")))
    if finished.problem or not (version := re.search(r"\d+\.\d+[\w.+-]*", finished.stdout)):
        detail = f"`{command}` {finished.problem or 'printed no version'}."
        return Finding(agent, "version", "warning", detail, f"Install `{name}` again.")
    other = "" if version[0] == tested else f" Hardwon is tested with {tested}."
    return Finding(agent, "version", "ok", f"{version[0]}, at {program}.{other}")


def _hooks(agent: str, project: Project, hooks: Sequence[InstalledHook]) -> Iterator[Finding]:
    if not hooks:
        yield Finding(agent, "hook", "skipped", f"It is not installed. `hardwon install {agent}` adds it.")
        return
    files = ", ".join(dict.fromkeys(str(hook.file) for hook in hooks))
    flag = " --shared" if any(hook.program == "hardwon" for hook in hooks) else ""
    install = f"Run `hardwon install {agent}{flag}` again."
    events = {hook.event for hook in hooks}
    if gone := next((hook.program for hook in hooks if not shutil.which(hook.program)), None):
        remedy = "Put `hardwon` on the PATH that the agent has." if gone == "hardwon" else install
        yield Finding(agent, "hook", "warning", f"It runs `{gone}`, which cannot be found.", remedy)
    elif missing := [event for event in CODING_AGENTS[agent].hooks if event not in events]:
        yield Finding(agent, "hook", "warning", f"{files} has no hook for {', '.join(missing)}.", install)
    else:
        yield Finding(agent, "hook", "ok", f"It is installed in {files}.")
    if found := obstacle(agent, project, hooks):
        yield Finding(agent, "trust", "warning", found.cause, found.remedy)
    else:
        yield Finding(agent, "trust", "ok", "The agent's settings let the hook run.")


def _transcript(agent: str, candidates: Sequence[Candidate]) -> Finding:
    """Check the latest transcript that has steps. A conversation that was opened and left has none."""
    for candidate in sorted(candidates, key=Candidate.modified, reverse=True):
        if candidate.path.is_file() and not candidate.path.stat().st_size:
            continue
        try:
            deque(transcript := candidate.open(), maxlen=0)
        except Unreadable as error:
            if error.cause == NO_STEPS and not any(claude_code.read(Source(candidate.path))):
                continue  # It holds only Claude Code's bookkeeping, which does not show the format.
            return Finding(agent, "transcript", "warning", str(error), _UPGRADE)
        if problem := _problem(transcript, candidate.path):
            return Finding(agent, "transcript", "warning", problem, _UPGRADE)
        if transcript.steps:
            counts = f"{count(transcript.steps, 'step')} and {count(transcript.tool_calls, 'tool call')}"
            return Finding(
                agent, "transcript", "ok", f"The latest is understood: {counts} in {candidate.path}."
            )
    return Finding(agent, "transcript", "skipped", "It has none of this project yet.")


def _problem(transcript: Transcript, path: Path) -> str | None:
    if transcript.format == "unknown":
        return f"{path} is in no format that Hardwon knows."
    if transcript.unknown:
        return not_understood(path, transcript.unknown)
    return f"{path} has {count(transcript.bad_lines, 'bad line')}." if transcript.bad_lines else None
