"""The failures in a trace export, for `learn --from`."""

import heapq
from dataclasses import replace

from hardwon.core.data import as_text, digest, input_key
from hardwon.core.episode import Episode
from hardwon.core.masking import mask, mask_data
from hardwon.core.text import count
from hardwon.transcripts.exports import Exports
from hardwon.transcripts.trace import Trace

_MOST_CHARACTERS = 10 * 2**20
"""How much of the latest failures is held in memory. A run studies far fewer."""
_OVERHEAD = 1000


def failed_traces(path: str, encoding: str | None) -> tuple[dict[str, Episode], list[str]]:
    """Return the failed episodes by a key for each, the latest last, and sentences for the plan.

    An episode's key changes with its feedback. Of the failures with one input, the last stands for all.
    """
    exports = Exports([path], encoding)
    latest: list[tuple[str, int, int, str, Episode]] = []
    traces = scored = dropped = without_input = size = 0
    for traces, trace in enumerate(exports, 1):
        scored += trace.score is not None
        if not trace.failed:
            continue
        if trace.input is None:
            without_input += 1
            continue
        episode = _episode(trace)
        length = _OVERHEAD + len(as_text([episode.input, episode.output, episode.steps, episode.feedback]))
        heapq.heappush(latest, (trace.at or "", traces, length, trace.id, episode))
        size += length
        while size > _MOST_CHARACTERS and len(latest) > 1:
            size, dropped = size - heapq.heappop(latest)[2], dropped + 1
    notes = [f"Read: {count(traces, 'trace')}, {scored:,} with a score or a correction.", *exports.notes]
    if traces and not scored:
        notes.append(
            "Without scores, label them in `hardwon view`, or find failed calls with `hardwon reflect`."
        )
    if without_input:
        notes.append(f"Left out: {count(without_input, 'failure')} whose input was not recorded.")
    if dropped:
        notes.append(f"Left out: the {dropped:,} oldest failures. Export a shorter period to study them.")
    by_input = {
        _request(episode): (digest(id, episode.score, episode.feedback, episode.expected), episode)
        for *_, id, episode in sorted(latest)
    }
    return {key: _masked(episode) for key, episode in by_input.values()}, notes


def _episode(trace: Trace) -> Episode:
    assert trace.input is not None
    feedback = sorted(trace.feedback, key=lambda feedback: (not feedback.is_bad, feedback.source != "person"))
    return Episode(
        trace.input,
        trace.output,
        trace.score or 0.0,
        "\n".join(map(str, feedback)),
        trace.expected,
        tuple(trace.actions),
        error=trace.error if trace.output is None else None,
    )


def _request(episode: Episode) -> str:
    """Dialogues that begin with the same greeting differ in what the user went on to say."""
    return digest(input_key(episode.input), [step["user"] for step in episode.steps if "user" in step])


def _masked(episode: Episode) -> Episode:
    return replace(
        episode,
        input=mask_data(episode.input),
        output=mask_data(episode.output),
        feedback=mask(episode.feedback),
        expected=mask_data(episode.expected),
        steps=tuple(map(mask_data, episode.steps)),
        error=episode.error and mask(episode.error),
    )
