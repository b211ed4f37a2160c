"""One reader for each format, and telling which one a transcript needs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hardwon.transcripts.formats import (
    adk,
    anthropic,
    antigravity,
    atif,
    claude_code,
    codex,
    gemini_cli,
    mini_swe_agent,
    openai,
    openhands,
    otel,
    swe_agent,
    unknown,
)
from hardwon.transcripts.shapes import Record
from hardwon.transcripts.step import Step


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Record], bool]
    """Whether this one record gives the format away."""
    read: Callable[[Iterable[Record]], Iterator[Step]]
    marks_failures: bool = True
    needs_the_call: bool = True
    """Whether a failed result counts only if its call is in the transcript."""
    reuses_ids: bool = False
    """Whether a second call with an earlier id is another call, and not a copy."""


FORMATS = (
    Format("claude_code", claude_code.recognises, claude_code.read, needs_the_call=False),
    Format("codex", codex.recognises, codex.read),
    Format("gemini_cli", gemini_cli.recognises, gemini_cli.read),
    Format("adk", adk.recognises, adk.read),
    Format("antigravity", antigravity.recognises, antigravity.read),
    Format("openhands", openhands.recognises, openhands.read, reuses_ids=True),
    Format("mini_swe_agent", mini_swe_agent.recognises, mini_swe_agent.read),
    Format("swe_agent", swe_agent.recognises, swe_agent.read, marks_failures=False),
    Format("atif", atif.recognises, atif.read, marks_failures=False, reuses_ids=True),
    Format("otel", otel.recognises, otel.read),
)
PLAIN = (
    Format("anthropic_messages", anthropic.recognises, anthropic.read, needs_the_call=False),
    Format("openai_messages", openai.recognises, openai.read, marks_failures=False, reuses_ids=True),
)
"""Other formats are built from such messages, so these come last."""
UNKNOWN = Format("unknown", lambda _: True, unknown.read, marks_failures=False, reuses_ids=True)

_PATIENCE = 20
"""How many more records may show that plain messages are part of another format."""


def detect(records: Iterable[Record], enough: Callable[[], bool]) -> tuple[Format, list[Record]]:
    """The format, and the records that were taken to find it."""
    head: list[Record] = []
    plain: set[Format] = set()
    since_a_call = 0
    for one in records:
        head.append(one)
        if found := next((format for format in FORMATS if format.recognises(one)), None):
            return found, head
        plain.update(format for format in PLAIN if format.recognises(one))
        since_a_call += bool(since_a_call or openai.has_calls(one))
        if since_a_call > _PATIENCE or (enough() and len(head) > 3):
            break
    return next((format for format in PLAIN if format in plain), UNKNOWN), head
