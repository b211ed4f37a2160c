"""The coding agents that Hardwon knows by name, and where each looks for things in a project."""

from typing import NamedTuple


class CodingAgent(NamedTuple):
    guidance: tuple[str, ...]
    """The files that it reads by itself. The first is the usual one."""
    skills: str
    settings: str
    """Where its hooks go. The same path under the home folder holds for all projects."""
    own_settings: str | None
    """A file for one user and one project, where it has one."""
    prompt_event: str
    end_event: str
    second: int
    """In the unit of its timeouts."""
    reset_events: tuple[str, ...] = ("SessionStart",)


CODING_AGENTS = {
    "claude-code": CodingAgent(
        ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md"),
        *(".claude/skills", ".claude/settings.json", ".claude/settings.local.json"),
        *("UserPromptSubmit", "Stop", 1),
    ),
    "codex": CodingAgent(
        ("AGENTS.md", "AGENTS.override.md"),
        ".agents/skills",
        ".codex/hooks.json",
        None,
        "UserPromptSubmit",
        "Stop",
        1,
    ),
    "gemini-cli": CodingAgent(
        ("GEMINI.md",),
        ".gemini/skills",
        ".gemini/settings.json",
        None,
        "BeforeAgent",
        "AfterAgent",
        1000,
        ("SessionStart", "PreCompress"),
    ),
}

GUIDANCE_FILES = tuple(name for agent in CODING_AGENTS.values() for name in agent.guidance)


def is_preset(spec: object) -> bool:
    """`NAME`, or `NAME:MODEL`."""
    return isinstance(spec, str) and spec.partition(":")[0] in CODING_AGENTS
