"""Interpreting tool calls: what a call tried to do, and whether its result is a failure or a refusal."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from rapidfuzz import fuzz

from hardwon.core.data import Json, as_text
from hardwon.core.text import without_colour
from hardwon.transcripts.shapes import decoded, nonzero
from hardwon.transcripts.step import Step

_SHELL_TOOL = re.compile(r"(?i)bash|shell|terminal|(?:run|exec|execute)_?command|^(?:run|exec|sh)$")
_READ_ONLY_TOOL = re.compile(r"(?i)read|view|grep|glob|search|find|list|^ls$|^get|think|todo|plan|fetch")
_EDITING_TOOL = re.compile(r"(?i)edit|write|patch|replace|create")
_COMMAND_FIELDS = ("command", "cmd", "CommandLine")
_TARGET_FIELDS = (
    "file_path",
    "filePath",
    "path",
    "Path",
    "AbsolutePath",
    "TargetFile",
    "absolute_path",
    "url",
)
_COMMENT_FIELDS = ("description", "security_risk", "toolAction", "toolSummary", "instruction", "explanation")
_SHELL_SETUP = re.compile(
    r"""\s*(?:(?:cd|source|\.|export) [^\n&;]*(?:&&|;|\n)|\w+=(?:"[^"]*"|\S*)\s|(?:sudo|time) )"""
)
_OUTPUT_FILTERS = re.compile(r" 2>&1| ?\| ?(?:head|tail)(?: -n)?(?: -?\d+)?(?=\s*(?:$|[;&]))")
_SEPARATOR = re.compile(r"&&|[|;\n]")
_QUOTED = re.compile(r"""'[^']*(?:'|$)|"[^"]*(?:"|$)""")
_WORD = re.compile(r"[\w.@+-]+")
_HAS_SUBCOMMANDS = re.compile("git|npm|pnpm|yarn|pip|uv|go|cargo|docker|make|gh|poetry|kubectl")
_READ_ONLY_PROGRAM = re.compile(
    "cat|sed|nl|head|tail|less|ls|tree|find|fd|grep|rg|egrep|awk|wc|which|type|command|echo|printf|pwd|test"
    "|diff|cmp|jq|ps|pgrep|lsof|open|goto|cd|sort|uniq|cut|true|find_file|search_dir|search_file"
    "|git (?:diff|log|show|status|grep|blame|branch)"
)
_CHANGES_FILES = re.compile(r"\bsed -i|(?<![0-9&])> ?(?!/dev/|&)")
_INSTALL_VERB = re.compile(r"(?<= )(?:install|add|sync|ci)(?= |$)")
_HARDWON_CALL = re.compile(
    r"(?:^|[\s;&|/])hardwon (?:reflect|transcripts|learn|playbook|runs|ask|eval)\b|learnings\.jsonl"
)
_COMPARED_CHARS = 400


@dataclass(frozen=True)
class ToolCall:
    """A transcript's tool call, with what it set out to do."""

    step: Step

    @cached_property
    def command(self) -> str:
        """The shell command. It is empty for any other tool."""
        args = self.step.args
        if not _is_shell(self.step.tool) or not isinstance(args, dict):
            return ""
        command = next((args[name] for name in _COMMAND_FIELDS if args.get(name)), "")
        if isinstance(command, list):
            wrapped = len(command) == 3 and command[1] in ("-c", "-lc")
            command = command[2] if wrapped else " ".join(map(as_text, command))
        return as_text(command).strip()

    @cached_property
    def main_command(self) -> str:
        """The start of the command, without the `cd` and the variables before it."""
        command = self.command[: 5 * _COMPARED_CHARS]
        while setup := _SHELL_SETUP.match(command):
            command = command[setup.end() :]
        return without_output_filters((command.strip() or self.command)[:_COMPARED_CHARS])

    @cached_property
    def entity(self) -> str:
        """The program, such as `pytest` or `git push`, or else the tool."""
        return _program(self.main_command) or self.step.tool or "a tool"

    @cached_property
    def arguments(self) -> dict[str, Json]:
        """The tool's arguments, without those that only comment on the call."""
        args = self.step.args
        given = args if isinstance(args, dict) else {"input": args} if args else {}
        return {name: value for name, value in given.items() if name not in _COMMENT_FIELDS}

    @property
    def target(self) -> str:
        """The file or URL that the call works on, if it names one."""
        return next((as_text(self.arguments[name]) for name in _TARGET_FIELDS if name in self.arguments), "")

    @cached_property
    def is_read_only(self) -> bool:
        """Whether the call only reads or searches."""
        if self.command:
            parts = filter(str.strip, _SEPARATOR.split(_QUOTED.sub("''", self.main_command)))
            only_reads = all(_READ_ONLY_PROGRAM.fullmatch(_program(part)) for part in parts)
            return only_reads and not _CHANGES_FILES.search(self.main_command)
        viewing = self.arguments.get("command") == "view" or "view_range" in self.arguments
        return viewing or _READ_ONLY_TOOL.search(self.step.tool) is not None

    @property
    def is_edit(self) -> bool:
        """Whether the call changes a file."""
        if self.command:
            return self.entity in ("edit", "apply_patch") or bool(_CHANGES_FILES.search(self.main_command))
        return _EDITING_TOOL.search(self.step.tool) is not None and not self.is_read_only

    @property
    def is_hardwons(self) -> bool:
        """Whether the call runs Hardwon or reads its insights, and so brings up old failures."""
        return "hardwon" in self.step.tool or _HARDWON_CALL.search(self.command or self.target) is not None

    @cached_property
    def packages(self) -> str | None:
        """What the call installs: empty for a whole project, and None if it is not an installation."""
        verb = _INSTALL_VERB.search(self.main_command[:60])
        return None if verb is None or self.entity == "git add" else self.main_command[verb.end() :].strip()

    def same_as(self, other: "ToolCall") -> bool:
        """Return whether the two calls are identical."""
        if self.command:
            return self.command == other.command
        return (self.step.tool, self.arguments) == (other.step.tool, other.arguments)

    def retries(self, failed: "ToolCall") -> bool:
        """Return whether this call is another try at what `failed` set out to do."""
        if not (self.command and failed.command):
            calls = self, failed
            uses = [(call.step.tool, call.is_read_only, call.arguments.get("command")) for call in calls]
            files = [call.target.rpartition("/")[2] for call in calls]
            return uses[0] == uses[1] and fuzz.ratio(files[0], files[1]) >= 85
        if self.packages is not None and failed.packages is not None:
            return failed.packages in self.packages or fuzz.ratio(failed.packages, self.packages) >= 75
        if self.packages != failed.packages or self.is_read_only != failed.is_read_only:
            return False
        if self.is_read_only and self.entity != failed.entity:
            return False
        before, after = failed.main_command, self.main_command
        words = set(_WORD.findall(before))
        shared = words.intersection(_WORD.findall(after))
        return len(shared) >= 0.75 * len(words) > 0 or fuzz.ratio(before, after) >= 75


def without_output_filters(command: str) -> str:
    """Remove `2>&1`, `| head` and `| tail`, which do not change what a command does."""
    return _OUTPUT_FILTERS.sub("", command)


@lru_cache(256)
def _is_shell(tool: str) -> bool:
    return _SHELL_TOOL.search(tool) is not None


def _program(command: str) -> str:
    words = command.split()[:3]
    if not words or not _WORD.fullmatch(program := words[0].rpartition("/")[2]):
        return ""
    if words[1:2] == ["-m"] and program.startswith("python") and len(words) == 3:
        return words[2]
    has_subcommand = _HAS_SUBCOMMANDS.fullmatch(program) and "".join(words[1:2]).isalpha()
    return f"{program} {words[1]}" if has_subcommand else program


Outcome = Literal["worked", "failed", "refused", "harmless"]
"""How a call ended. The user refused it, or it only seems to have failed and is harmless."""

_REFUSAL = re.compile(
    r"(?i)user doesn't want to (?:proceed|take this action)|user (?:rejected|denied|declined|did not allow)"
    r"|(?:rejected|aborted|denied|cancell?ed|interrupted) by (?:the )?user"
    r"|permission to use \w+ .*been denied"
)
_REFUSAL_REASON = re.compile(r"(?is)the user said:\s*(.*?)(?:\n\nNote:|\Z)")
_SIBLING_FAILED = re.compile(r"(?i)sibling tool call errored|cancelled: parallel tool call")
_ERROR_AT_START = re.compile(
    r"\s*(?:(?:ERROR|Error|error|FAILED|fatal|Exception)\b ?[:\n]|[\w.]{1,60}(?:Error|Exception)[:(]"
    r"|Traceback \(|<tool_use_error>|Failed to |Ran into \[|Your proposed edit has|apply_patch verification)"
)
_ERROR_HINTS = ("rror", "ERR", "FAIL", " failed", "not found", "No ", "denied", "fatal", "panic")
_ERROR_AT_END = re.compile(
    r"^(?:E +)?(?:[\w.]{1,60}(?:Error|Exception): |(?:ERROR|error|fatal|panic)(?:\[\w+\])?: |FAIL(?:ED)?\b"
    r"|npm (?:ERR!|error)|[= ]*[1-9]\d* failed\b"
    r"|[\w./ :-]{1,120}: (?:command not found|No such file|No module named|Permission denied))",
    re.MULTILINE,
)
_CANNOT = r"not found|no such|no module named|no matching|does not exist|cannot |could not |denied"
_COMPLAINT = re.compile(rf"(?i){_CANNOT}|^(?:(?!Std|Exit)\w+: |fatal|usage|<tool_use_error>)", re.MULTILINE)
_EXCEPTION = re.compile(r"^(?:E +)?[\w.]{1,60}(?:Error|Exception)\b[:(].*", re.MULTILINE)
# The more a line says about the cause, the earlier its pattern stands.
_ERROR_LINES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"(?i)^.{{0,300}}(?:{_CANNOT}).*",
        r"(?i)^.{0,300}(?:\berror\b|\bfatal\b|\bpanic|ERR!|\binvalid\b|\bundefined\b|timed out)[^\n]{8}.*",
        r"^E +assert .*",
        r"(?i)^.{0,300}\bfail.*",
    )
]
_NOISE = re.compile(
    r"</?tool_use_error>"
    r"|^[ \t]*(?:Exit [Cc]ode:? -?\d+|(?:Script )?(?:ERROR|[Ee]rror):|Std(?:out|err):|\(empty\)"
    r"|=+ (?:FAILURES|ERRORS|test session starts|short test summary info) =+"
    r"|The command (?:failed with exit code:|exited with code) -?\d+\.?)[ \t\r]*$",
    re.MULTILINE,
)
_SHELL_PREFIX = re.compile(r"^(?:E +|(?:/\w+)*/?(?:ba|z)?sh: ?(?:line \d+: |\d+: )?)")
_VARIABLE_PARTS = re.compile(r"(?:/[^\s/'\"`]+){2,}/|\b[0-9a-f]{7,}\b|\d+(?:\.\d+)*")
_ARGUMENT = re.compile(r"""(?<!\S)(?:[`"']|\S*/)""")
_SEARCHED_CHARS = 1500
_MAX_WRAPPER_CHARS = 20_000


def outcome_of(result: Step) -> Outcome:
    """Decide how a call ended.

    The transcript's own error flag is not enough: `grep` with no match exits 1, and `pytest | tail` exits 0.
    """
    text = result.text
    if result.mark is None:
        text, flagged = _unwrap(text)
        if not flagged and not _looks_failed(text, result.call):
            return "refused" if len(text) < 100 and "ser" in text and _REFUSAL.search(text) else "worked"
    if result.mark == "refused" or _REFUSAL.search(text, 0, 300):
        return "refused"
    harmless = result.call and _is_harmless(ToolCall(result.call), text)
    return "harmless" if harmless or _SIBLING_FAILED.search(text, 0, 200) else "failed"


def output_of(result: Step) -> str:
    """Return a call's output, without the JSON object that some harnesses wrap it in."""
    return _unwrap(result.text)[0]


def error_line(output: str) -> tuple[str, bool]:
    """Return the most informative line of a failed call's output, and whether it reads like an error."""
    text = output
    if len(text) > 2 * _SEARCHED_CHARS:
        text = text[:_SEARCHED_CHARS] + "\n" + text[-_SEARCHED_CHARS:].partition("\n")[2]
    text = _NOISE.sub("", without_colour(text)).strip()
    first = text.partition("\n")[0].strip()
    if _ERROR_AT_START.match(output) and not first.startswith("Traceback"):
        return first, True
    if exceptions := _EXCEPTION.findall(text):
        return _SHELL_PREFIX.sub("", exceptions[-1].strip()), True
    line = next(filter(None, (pattern.search(text) for pattern in _ERROR_LINES)), None)
    return (_SHELL_PREFIX.sub("", line[0].strip()), True) if line else (first, False)


def failure_signature(call: ToolCall, result: Step) -> str:
    """Return a text that is equal for the same failure, whatever the line numbers, folders and arguments."""
    line, is_error = error_line(output_of(result))
    line = line[:300]
    if call.command:
        return f"{'' if is_error else call.entity}|{_VARIABLE_PARTS.sub('#', line)}"
    # A tool's error is a fixed sentence around the call's own arguments.
    fixed = _ARGUMENT.split(line)[0]
    return f"{call.entity}|{_VARIABLE_PARTS.sub('#', fixed if len(fixed) > 15 else line)}"


def refusal_reason(result: Step) -> str:
    """Return the reason that the user gave for refusing a call, if any."""
    if reason := _REFUSAL_REASON.search(result.text):
        return reason[1]
    return result.text if result.mark == "refused" and not _REFUSAL.search(result.text) else ""


def _looks_failed(output: str, call: Step | None) -> bool:
    if _ERROR_AT_START.match(output):
        return True
    if call and not _is_shell(call.tool):
        return False
    tail = output[-240:]
    for hint in _ERROR_HINTS:  # These are far quicker than the pattern, and most outputs have none.
        if hint in tail:
            ends_in_error = _ERROR_AT_END.search(output, len(output) - len(tail)) is not None
            return ends_in_error and not (call and ToolCall(call).is_read_only)
    return False


def _is_harmless(call: ToolCall, output: str) -> bool:
    """Whether a call only seems to have failed.

    Hardwon's own commands quote old failures, and a search exits with 1 when it finds nothing.
    """
    if call.is_hardwons:
        return True
    return bool(call.command) and call.is_read_only and not _COMPLAINT.search(output, 0, 400)


def _unwrap(text: str) -> tuple[str, bool]:
    """Return the output inside a harness's JSON object, and whether the object says that the call failed."""
    fields = decoded(text) if text[:2] == '{"' and len(text) <= _MAX_WRAPPER_CHARS else None
    if not isinstance(fields, dict):
        return text, False
    flagged = fields.get("error") or fields.get("success") is False or fields.get("status") == "error"
    output = fields.get("error") or fields.get("output") or fields.get("stderr") or fields.get("message")
    return as_text(output) if output else text, bool(flagged) or nonzero(fields.get("exit_code"))
