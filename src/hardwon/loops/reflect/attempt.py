"""A tool call as a reader would take it: what was tried, and whether a later call tries the same."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from rapidfuzz import fuzz

from hardwon.core.data import Json, as_text
from hardwon.transcripts.step import Step

_SHELL = re.compile(r"(?i)bash|shell|terminal|(?:run|exec|execute)_?command|^(?:run|exec|sh)$")
_COMMAND_FIELDS = ("command", "cmd", "CommandLine")
_TARGET_FIELDS = ("file_path", "path", "Path", "AbsolutePath", "TargetFile", "absolute_path", "url")
_ASIDES = ("description", "security_risk", "toolAction", "toolSummary", "instruction", "explanation")
_PRELUDE = re.compile(
    r"""\s*(?:(?:cd|source|\.|export) [^\n&;]*(?:&&|;|\n)|\w+=(?:"[^"]*"|\S*)\s|(?:sudo|time) )"""
)
_PLUMBING = re.compile(r" 2>&1| ?\| ?(?:head|tail)(?: -n)?(?: -?\d+)?(?=\s*(?:$|[;&]))")
_SEPARATOR = re.compile(r"&&|[|;\n]")
_QUOTED = re.compile(r"""'[^']*(?:'|$)|"[^"]*(?:"|$)""")
_WORD = re.compile(r"[\w.@+-]+")
_FAMILIES = {
    "git",
    "npm",
    "pnpm",
    "yarn",
    "pip",
    "uv",
    "go",
    "cargo",
    "docker",
    "make",
    "gh",
    "poetry",
    "kubectl",
}
_LOOKUPS = {
    *(
        "cat",
        "sed",
        "nl",
        "head",
        "tail",
        "less",
        "ls",
        "tree",
        "find",
        "fd",
        "grep",
        "rg",
        "egrep",
        "awk",
        "wc",
    ),
    *(
        "which",
        "type",
        "command",
        "echo",
        "printf",
        "pwd",
        "test",
        "diff",
        "cmp",
        "jq",
        "ps",
        "pgrep",
        "lsof",
    ),
    *(
        "open",
        "goto",
        "cd",
        "sort",
        "uniq",
        "cut",
        "true",
        "find_file",
        "search_dir",
        "search_file",
        "git diff",
        "git log",
        "git show",
        "git status",
        "git grep",
        "git blame",
        "git branch",
    ),
}
_LOOKING_TOOL = re.compile(r"(?i)read|view|grep|glob|search|find|list|^ls$|^get|think|todo|plan|fetch")
_EDITING_TOOL = re.compile(r"(?i)edit|write|patch|replace|create")
_CHANGES_FILES = re.compile(r"\bsed -i|(?<![0-9&])> ?(?!/dev/|&)")
_INSTALLS = re.compile(r"(?<= )(?:install|add|sync|ci)(?= |$)")
_OWN = re.compile(
    r"(?:^|[\s;&|/])hardwon (?:reflect|transcripts|learn|playbook|runs|ask|eval)\b|learnings\.jsonl"
)
_COMPARED = 400


@lru_cache(256)
def is_shell(tool: str) -> bool:
    return _SHELL.search(tool) is not None


def without_plumbing(command: str) -> str:
    return _PLUMBING.sub("", command)


@dataclass(frozen=True)
class Attempt:
    step: Step

    @cached_property
    def command(self) -> str:
        """The shell command, or nothing for any other tool."""
        args = self.step.args
        if not is_shell(self.step.tool) or not isinstance(args, dict):
            return ""
        command = next((args[name] for name in _COMMAND_FIELDS if args.get(name)), "")
        if isinstance(command, list):
            wrapped = len(command) == 3 and command[1] in ("-c", "-lc")
            command = command[2] if wrapped else " ".join(map(as_text, command))
        return as_text(command).strip()

    @cached_property
    def core(self) -> str:
        """The start of the command, without the `cd` and the variables before it."""
        command = self.command[: 5 * _COMPARED]
        while prelude := _PRELUDE.match(command):
            command = command[prelude.end() :]
        return without_plumbing((command.strip() or self.command)[:_COMPARED])

    @cached_property
    def entity(self) -> str:
        """The program, such as `pytest` or `git push`, or else the tool."""
        return _program(self.core) or self.step.tool or "a tool"

    @cached_property
    def arguments(self) -> dict[str, Json]:
        args = self.step.args
        given = args if isinstance(args, dict) else {"input": args} if args else {}
        return {name: value for name, value in given.items() if name not in _ASIDES}

    @property
    def target(self) -> str:
        return next((as_text(self.arguments[name]) for name in _TARGET_FIELDS if name in self.arguments), "")

    @cached_property
    def only_looks(self) -> bool:
        if self.command:
            parts = filter(str.strip, _SEPARATOR.split(_QUOTED.sub("''", self.core)))
            return all(_program(part) in _LOOKUPS for part in parts) and not _CHANGES_FILES.search(self.core)
        viewing = self.arguments.get("command") == "view" or "view_range" in self.arguments
        return viewing or _LOOKING_TOOL.search(self.step.tool) is not None

    @property
    def only_searches(self) -> bool:
        """Such a command exits with 1 when it finds nothing."""
        return bool(self.command) and self.only_looks

    @property
    def edits(self) -> bool:
        if self.command:
            return self.entity in ("edit", "apply_patch") or _CHANGES_FILES.search(self.core) is not None
        return _EDITING_TOOL.search(self.step.tool) is not None and not self.only_looks

    @cached_property
    def installs(self) -> str | None:
        """What it installs, which is nothing for a whole project. None if it is no installation."""
        verb = _INSTALLS.search(self.core[:60])
        return None if verb is None or self.entity == "git add" else self.core[verb.end() :].strip()

    @property
    def is_ours(self) -> bool:
        """Such a call prints lessons and insights, which quote old failures."""
        return "hardwon" in self.step.tool or _OWN.search(self.command or self.target) is not None

    def same_as(self, other: "Attempt") -> bool:
        if self.command:
            return self.command == other.command
        return (self.step.tool, self.arguments) == (other.step.tool, other.arguments)

    def retries(self, failed: "Attempt") -> bool:
        """Whether this is another try at what `failed` wanted."""
        if not (self.command and failed.command):
            uses = [(one.step.tool, one.only_looks, one.arguments.get("command")) for one in (self, failed)]
            same_use = uses[0] == uses[1]
            return (
                same_use
                and fuzz.ratio(self.target.rpartition("/")[2], failed.target.rpartition("/")[2]) >= 85
            )
        if self.installs is not None and failed.installs is not None:
            return failed.installs in self.installs or fuzz.ratio(failed.installs, self.installs) >= 75
        if self.installs != failed.installs or self.only_looks != failed.only_looks:
            return False
        if self.only_looks and self.entity != failed.entity:
            return False
        wanted, got = set(_WORD.findall(failed.core)), set(_WORD.findall(self.core))
        return len(wanted & got) >= 0.75 * len(wanted) > 0 or fuzz.ratio(failed.core, self.core) >= 75


def _program(command: str) -> str:
    words = command.split()[:3]
    if not words or not _WORD.fullmatch(program := words[0].rpartition("/")[2]):
        return ""
    if words[1:2] == ["-m"] and program.startswith("python") and len(words) == 3:
        return words[2]
    return f"{program} {words[1]}" if program in _FAMILIES and "".join(words[1:2]).isalpha() else program
