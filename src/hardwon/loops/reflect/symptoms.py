"""What a tool's result shows: success, a failure and its one telling line, or the user's refusal."""

import re
from typing import Literal

from hardwon.core.data import as_text
from hardwon.core.text import without_colour
from hardwon.loops.reflect.attempt import Attempt, is_shell
from hardwon.transcripts.shapes import decoded, nonzero
from hardwon.transcripts.step import Step

Outcome = Literal["worked", "failed", "refused", "harmless"]

_REFUSAL = re.compile(
    r"(?i)user doesn't want to (?:proceed|take this action)|user (?:rejected|denied|declined|did not allow)"
    r"|(?:rejected|aborted|denied|cancell?ed|interrupted) by (?:the )?user"
    r"|permission to use \w+ .*been denied"
)
_REASON = re.compile(r"(?is)the user said:\s*(.*?)(?:\n\nNote:|\Z)")
_KNOCK_ON = re.compile(r"(?i)sibling tool call errored|cancelled: parallel tool call")
_OPENS_BADLY = re.compile(
    r"\s*(?:(?:ERROR|Error|error|FAILED|fatal|Exception)\b ?[:\n]|[\w.]{1,60}(?:Error|Exception)[:(]"
    r"|Traceback \(|<tool_use_error>|Failed to |Ran into \[|Your proposed edit has|apply_patch verification)"
)
_HINTS = ("rror", "ERR", "FAIL", " failed", "not found", "No ", "denied", "fatal", "panic")
_ENDS_BADLY = re.compile(
    r"^(?:E +)?(?:[\w.]{1,60}(?:Error|Exception): |(?:ERROR|error|fatal|panic)(?:\[\w+\])?: |FAIL(?:ED)?\b"
    r"|npm (?:ERR!|error)|[= ]*[1-9]\d* failed\b"
    r"|[\w./ :-]{1,120}: (?:command not found|No such file|No module named|Permission denied))",
    re.MULTILINE,
)
_CANNOT = r"not found|no such|no module named|no matching|does not exist|cannot |could not |denied"
_COMPLAINT = re.compile(rf"(?i){_CANNOT}|^(?:(?!Std|Exit)\w+: |fatal|usage|<tool_use_error>)", re.MULTILINE)
_EXCEPTION = re.compile(r"^(?:E +)?[\w.]{1,60}(?:Error|Exception)\b[:(].*", re.MULTILINE)
# The more a line says about the cause, the earlier its pattern stands.
_TELLING = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"(?i)^.{{0,300}}(?:{_CANNOT}).*",
        r"(?i)^.{0,300}(?:\berror\b|\bfatal\b|\bpanic|ERR!|\binvalid\b|\bundefined\b|timed out)[^\n]{8}.*",
        r"(?i)^.{0,300}\bfail.*",
    )
]
_NOISE = re.compile(
    r"</?tool_use_error>"
    r"|^[ \t]*(?:Exit [Cc]ode:? -?\d+|(?:Script )?(?:ERROR|[Ee]rror):|Std(?:out|err):|\(empty\)"
    r"|The command (?:failed with exit code:|exited with code) -?\d+\.?)[ \t\r]*$",
    re.MULTILINE,
)
_SHELL_PREFIX = re.compile(r"^(?:E +|(?:/\w+)*/?(?:ba|z)?sh: ?(?:line \d+: |\d+: )?)")
_VARIES = re.compile(r"(?:/[^\s/'\"`]+){2,}/|\b[0-9a-f]{7,}\b|\d+(?:\.\d+)*")
_ARGUMENT = re.compile(r"""(?<!\S)(?:[`"']|\S*/)""")
_MISSING = re.compile(
    r"(?i)not found|no such|no module named|does not exist|cannot find|has no attribute|not defined"
)
_ENDS = 1500
_LARGEST_ENVELOPE = 20_000


def outcome_of(result: Step) -> Outcome:
    """A marker is not the whole story: `grep` with no match exits 1, and `pytest | tail` exits 0."""
    text, call = result.text, result.call
    if result.mark is None:
        text, flagged = unwrapped(text) if text[:2] == '{"' else (text, False)
        if not flagged and not _looks_failed(text, call):
            return "refused" if len(text) < 100 and "ser" in text and _REFUSAL.search(text) else "worked"
    if result.mark == "refused" or _REFUSAL.search(text, 0, 300):
        return "refused"
    attempt = call and Attempt(call)
    harmless = attempt and (
        attempt.is_ours or (attempt.only_searches and not _COMPLAINT.search(text, 0, 400))
    )
    return "harmless" if harmless or _KNOCK_ON.search(text, 0, 200) else "failed"


def _looks_failed(text: str, call: Step | None) -> bool:
    if _OPENS_BADLY.match(text):
        return True
    if call and not is_shell(call.tool):
        return False
    tail = text[-240:]
    for hint in _HINTS:
        if hint in tail:
            ends_badly = _ENDS_BADLY.search(text, len(text) - len(tail)) is not None
            return ends_badly and not (call and Attempt(call).only_looks)
    return False


def unwrapped(text: str) -> tuple[str, bool]:
    """Some harnesses wrap the output in an object, which may say that the call failed."""
    fields = decoded(text) if text[:2] == '{"' and len(text) <= _LARGEST_ENVELOPE else None
    if not isinstance(fields, dict):
        return text, False
    flagged = fields.get("error") or fields.get("success") is False or fields.get("status") == "error"
    said = fields.get("error") or fields.get("output") or fields.get("stderr") or fields.get("message")
    return as_text(said) if said else text, bool(flagged) or nonzero(fields.get("exit_code"))


def telling_line(text: str) -> tuple[str, bool]:
    """The line of a failure's output that says most, and whether it reads like an error at all."""
    ends = text if len(text) <= 2 * _ENDS else text[:_ENDS] + "\n" + text[-_ENDS:].partition("\n")[2]
    ends = _NOISE.sub("", without_colour(ends)).strip()
    first = ends.partition("\n")[0].strip()
    if _OPENS_BADLY.match(text) and not first.startswith("Traceback"):
        return first, True
    if raised := _EXCEPTION.findall(ends):
        return _SHELL_PREFIX.sub("", raised[-1].strip()), True
    line = next(filter(None, (pattern.search(ends) for pattern in _TELLING)), None)
    return (_SHELL_PREFIX.sub("", line[0].strip()), True) if line else (first, False)


def signature(attempt: Attempt, text: str) -> str:
    """Equal for the same failure, whatever the line numbers, folders and arguments."""
    line, is_error = telling_line(unwrapped(text)[0])
    if attempt.command:
        return f"{'' if is_error else attempt.entity}|{_VARIES.sub('#', line[:300])}"
    # A tool's error is a fixed sentence around the call's own arguments.
    fixed = _ARGUMENT.split(line[:300])[0]
    return f"{attempt.entity}|{_VARIES.sub('#', fixed if len(fixed) > 15 else line[:300])}"


def something_was_missing(line: str) -> bool:
    return _MISSING.search(line) is not None


def reason_for_refusal(result: Step) -> str:
    said = _REASON.search(result.text)
    if said:
        return said[1]
    return result.text if result.mark == "refused" and not _REFUSAL.search(result.text) else ""
