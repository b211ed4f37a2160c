"""Running Claude Code, Codex or Gemini CLI headless, on the user's own login, and reading its JSON."""

import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hardwon.core.coding_agents import CODING_AGENTS
from hardwon.core.data import Json, as_text
from hardwon.core.errors import InputError, UnusableReply
from hardwon.core.masking import mask
from hardwon.core.text import one_line
from hardwon.core.usage import Usage
from hardwon.models.replies import final_object
from hardwon.sandbox.process import Finished, run_command

Mode = Literal["model", "agent", "worker"]
"""A model has as few tools and customisations as the program allows. Only a worker may edit files."""

_CODEX_OFF = (
    "agents.enabled",
    "features.apps",
    "features.codex_hooks",
    "features.goals",
    "features.hooks",
    "features.image_generation",
    "features.multi_agent",
    "features.plugins",
    "features.shell_tool",
    "features.sleep_tool",
    "features.tool_suggest",
    "features.view_image",
    "skills.bundled.enabled",
    "skills.include_instructions",
    "tools.experimental_request_user_input.enabled",
    "tools.update_plan.enabled",
)
_COMMANDS: dict[str, tuple[str, dict[Mode, str]]] = {
    "claude-code": (
        "claude -p --output-format json --no-session-persistence",
        {"model": "--safe-mode --tools ''", "worker": "--permission-mode acceptEdits --allowedTools Bash"},
    ),
    "codex": (
        "codex exec --json --skip-git-repo-check --ephemeral",
        {
            "model": "--sandbox read-only --ignore-user-config -c project_doc_max_bytes=0"
            " -c web_search=disabled" + "".join(f" -c {name}=false" for name in _CODEX_OFF),
            "worker": "--sandbox workspace-write",
        },
    ),
    "gemini-cli": (
        # The prompt is on stdin, but inside itself Gemini CLI counts only a run with `--prompt` as headless.
        "gemini --output-format json --skip-trust --prompt ' '",
        {"model": "--extensions none", "worker": "--approval-mode yolo"},
    ),
}
_MODEL_VARIABLES = {
    # Otherwise `@PATH` in a prompt sends that file, although the model has no tool to read one.
    "claude-code": {"CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1"},
    # `--skip-trust` takes effect too late for the folder's settings to be applied.
    "gemini-cli": {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
}
_BARE_GEMINI = {
    # With no tool at all it sends an empty list of functions, which Vertex AI is known to refuse.
    "tools": {"core": ["list_directory"]},
    "mcp": {"allowed": ["none"]},  # An empty list would mean no restriction.
    "context": {"includeDirectoryTree": False},
    "experimental": {"enableAgents": False},
    "hooksConfig": {"enabled": False},
    "skills": {"enabled": False},
}
_NEEDS_THE_USER = re.compile(
    r"(?i)limit|quota|exhausted|credit|log ?in|logged|auth|api key|\b(?:401|403|429)\b"
)
_LIMIT_AS_AN_ANSWER = re.compile(r"Claude AI usage limit reached\|\d+|You['’]ve hit your [\w -]*limit ·.*")
_GEMINI_TURN_LIMIT = 53
# Claude Code refuses to start inside itself, where our skill calls us. A key would displace the login.
_WITHHELD = ("CLAUDECODE", "ANTHROPIC_API_KEY", "CODEX_API_KEY")


@dataclass(frozen=True)
class Outcome:
    """What one run of a coding agent gave."""

    text: str
    usage: Usage
    fault: str | None = None
    """What went wrong with the provider or the login. It is never an answer."""
    gave_up: str | None = None
    """The agent's own failure, such as running out of turns."""

    @property
    def needs_the_user(self) -> bool:
        return bool(self.fault and _NEEDS_THE_USER.search(self.fault))


def require_installed(name: str) -> None:
    """Refuse a coding agent whose program is not on the PATH."""
    if not shutil.which(program := CODING_AGENTS[name].program):
        raise InputError(
            f"{name} needs the program `{program}` on PATH. Install it, and log in with it once."
        )


async def run_preset(
    spec: str,
    mode: Mode,
    prompt: str,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Outcome:
    """Run the coding agent that `spec` names on one prompt. Without `cwd`, it runs in an empty folder."""
    name, _, model = spec.partition(":")
    start, modes = _COMMANDS[name]
    words = [
        start,
        f"--model {shlex.quote(model)}" if model else "",
        modes.get(mode, ""),
        "-" * (name == "codex"),
    ]
    variables = {key: value for key, value in (env or os.environ).items() if key not in _WITHHELD}
    variables |= _MODEL_VARIABLES.get(name, {}) if mode == "model" else {}
    with tempfile.TemporaryDirectory(prefix="hardwon-", ignore_cleanup_errors=True) as empty:
        if (name, mode) == ("gemini-cli", "model"):
            Path(empty, ".gemini").mkdir()
            Path(empty, ".gemini/settings.json").write_text(json.dumps(_BARE_GEMINI))
        text = f"The input:\n{prompt}" if prompt.lstrip().startswith("/") else prompt  # Or it is a command.
        finished = await run_command(
            " ".join(words), text, timeout=timeout, cwd=cwd or Path(empty), env=variables
        )
    if finished.limit:
        return Outcome("", Usage(1), gave_up=finished.problem)
    try:
        outcome = _READERS[name](finished)
    except (UnusableReply, LookupError, TypeError, ValueError, AttributeError):
        outcome = Outcome("", Usage(1), finished.problem or f"printed no result: {finished.stdout}")
    fault = outcome.fault or (None if outcome.gave_up else finished.problem)
    return replace(outcome, fault=fault and one_line(mask(fault), 400))


def _claude(finished: Finished) -> Outcome:
    result = final_object(finished.stdout)  # With `verbose` set, it is the last of a list.
    used, text, ending = result.get("usage") or {}, result.get("result") or "", result["subtype"]
    fresh, cached, stored = (
        used.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_")
    )
    read, written = fresh + cached + stored, used.get("output_tokens") or 0
    usage = Usage(1, read, written, result.get("total_cost_usd"), cached, stored)
    if ending.startswith("error_max") or result.get("stop_reason") == "max_tokens":
        return Outcome("", usage, gave_up=f"stopped before it had finished ({ending})")
    if result.get("is_error") or ending != "success" or _LIMIT_AS_AN_ANSWER.fullmatch(text):
        return Outcome("", usage, text or as_text(result.get("errors") or ending))
    return Outcome(text, usage)


def _codex(finished: Finished) -> Outcome:
    text, usage, error, completed = "", Usage(1), None, False
    for line in finished.stdout.split("\n"):
        with suppress(ValueError):
            match json.loads(line):
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(said)}}:
                    text = said
                case {"type": "turn.completed", **rest}:
                    used: Json = rest.get("usage") or {}
                    completed = True
                    usage = Usage(
                        1,
                        used.get("input_tokens", 0),
                        used.get("output_tokens", 0),
                        cached_tokens=used.get("cached_input_tokens", 0),
                        cache_write_tokens=used.get("cache_write_input_tokens", 0),
                        reasoning_tokens=used.get("reasoning_output_tokens", 0),
                    )
                case {"type": "turn.failed", "error": {"message": error}}:
                    completed = False
                case {"type": "error", "message": error}:
                    completed = False  # An error before a completed turn was only a retry.
    if not completed and not error:
        raise ValueError("no turn")
    return Outcome(text, usage, None if completed else as_text(error))


def _gemini(finished: Finished) -> Outcome:
    if finished.status == _GEMINI_TURN_LIMIT:
        return Outcome("", Usage(1), gave_up="ran out of turns")
    result = final_object(finished.stdout if finished.stdout.strip() else finished.stderr)
    tokens = [model.get("tokens", {}) for model in (result.get("stats") or {}).get("models", {}).values()]
    read, cached, said, thought = (
        sum(counts.get(kind, 0) for counts in tokens)
        for kind in ("prompt", "cached", "candidates", "thoughts")
    )
    usage = Usage(1, read, said + thought, cached_tokens=cached, reasoning_tokens=thought)
    error: Json = result.get("error")
    return Outcome("", usage, as_text(error)) if error else Outcome(as_text(result["response"]), usage)


_READERS: dict[str, Callable[[Finished], Outcome]] = {
    "claude-code": _claude,
    "codex": _codex,
    "gemini-cli": _gemini,
}
