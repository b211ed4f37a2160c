"""The reader: a strong model skims transcripts for what no rule finds, in whatever language they are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from hardwon.core.data import digest
from hardwon.core.masking import mask
from hardwon.core.text import one_line, printable
from hardwon.loops.reflect.findings import Moment, Occurrence, Sighting
from hardwon.loops.reflect.passages import Passage
from hardwon.loops.reflect.reading import Transcripts
from hardwon.loops.reflect.views import Line, View, with_requests
from hardwon.models.messages import Prompt
from hardwon.models.model import Model
from hardwon.models.profile import Profile
from hardwon.models.prompts import load_prompt

_LEAD_IN = 3
"""How many steps before a passage are shown with it."""
_MAX_CITED = 12


# The reply's schema. A docstring on either class would become part of the request, and of its journal key.
class Noticed(BaseModel):
    transcript: int
    steps: list[int]
    kind: Literal["correction", "assumption", "idiom", "failure"]
    about: str
    note: str


class Notes(BaseModel):
    notes: list[Noticed]


@dataclass(frozen=True)
class Part:
    """The passages of one transcript that go into one call."""

    passages: Sequence[Passage]
    view: View


def plan_reading(
    transcripts: Transcripts, profile: Profile, budget: int, calls: int | None
) -> list[list[Part]]:
    """Return the parts for each call: the most promising unread passages that fit `budget` characters."""
    per_call = profile.characters(0.25, 60_000)
    if calls is not None:
        budget = min(budget, calls * per_call)
    chosen: dict[str, list[Passage]] = {}
    for path, passage in transcripts.unread():
        if passage.size <= budget:
            chosen.setdefault(path, []).append(passage)
            budget -= passage.size
    batches: list[list[Part]] = []
    left = 0
    for path, passages in chosen.items():
        for part in _parts(transcripts, path, sorted(passages, key=lambda passage: passage.first), per_call):
            if (size := sum(passage.size for passage in part.passages)) > left:
                batches.append([])
                left = per_call
            batches[-1].append(part)
            left -= size
    return batches[:calls]


def reader_prompt(parts: Sequence[Part]) -> Prompt:
    """Return all that the model is sent about these passages."""
    return load_prompt(__package__, "reader").render(views=[part.view for part in parts])


async def read(model: Model, parts: Sequence[Part]) -> tuple[dict[str, list[Sighting]], int]:
    """Have the model read passages. Raises `UnusableReply`.

    Returns what it noticed by the key of the passage, and how many notes cited no step that it was shown.
    """
    reply = await model.typed(reader_prompt(parts), Notes)
    found: dict[str, list[Sighting]] = {passage.key: [] for part in parts for passage in part.passages}
    numbered, dropped = dict(enumerate(parts, 1)), 0
    for note in reply.notes:
        part = numbered.get(note.transcript)
        cited = [line for line in part.view.lines if line.number in note.steps] if part else []
        if part is None or not cited or not note.note.strip():
            dropped += 1
            continue
        later = (passage for passage in part.passages if passage.last >= cited[-1].number)
        key = next(later, part.passages[-1]).key
        found[key].append(_as_sighting(note, cited[-_MAX_CITED:], part.view, digest(key, len(found[key]))))
    return found, dropped


def _parts(transcripts: Transcripts, path: str, passages: Sequence[Passage], limit: int) -> Iterator[Part]:
    lines = transcripts.lines(path, {number for passage in passages for number in _shown(passage)})
    groups: list[list[Passage]] = [[]]
    for passage in passages:
        if groups[-1] and sum(other.size for other in groups[-1]) + passage.size > limit:
            groups.append([])
        groups[-1].append(passage)
    for group in groups if lines else ():
        yield Part(group, transcripts.view(path, _skimmed(lines, group)))


def _shown(passage: Passage) -> range:
    return range(passage.first - _LEAD_IN, passage.last + 1)


def _skimmed(lines: Mapping[int, Line], passages: Sequence[Passage]) -> list[Line]:
    shown = with_requests(lines, (number for passage in passages for number in _shown(passage)))
    return [line.clipped(line.skimmed) for line in shown if line.kind != "system"]


def _as_sighting(note: Noticed, cited: Sequence[Line], view: View, signature: str) -> Sighting:
    """Convert a model's note. Its words are kept apart from what the cited steps themselves say."""
    task = next((line for line in view.lines if line.kind != "system"), None)
    said = [line for line in cited if line.kind == "user" and line != task and note.kind == "correction"]
    error = next((line for line in cited if line.error), None)
    # The call to watch for next time is the one that failed, or else the one that the user objected to.
    mistake = next(filter(None, [error, *said]), None)
    calls = [line for line in cited if line.kind == "call" and mistake and line.number < mistake.number]
    moment = Moment(
        note.kind,
        _tidy(note.about, 60) or "the task",
        error=error.error if error else "",
        said=one_line(said[-1].text, 300) if said else "",
        command=calls[-1].command if calls else "",
        noticed=_tidy(note.note, 500),
    )
    # Each of the user's messages is one occurrence of a correction.
    ends = [line.number for line in said[:-1]] + [cited[-1].number]
    occurrences = []
    for start, end in zip([0, *ends], ends, strict=False):
        lines = [line for line in cited if start < line.number <= end]
        steps = tuple(line.number for line in lines)
        wasted = 0 if note.kind == "idiom" else max(2, len(steps))
        occurrences.append(Occurrence(digest(signature, end)[:16], steps, wasted, lines[-1].at))
    return Sighting(signature, moment, occurrences)


def _tidy(text: str, limit: int) -> str:
    return printable(one_line(mask(text), limit))
