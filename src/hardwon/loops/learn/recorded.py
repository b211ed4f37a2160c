"""What `learn --from` reads: insights, traffic, trace exports, or the episodes of `refine` and `solve`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hardwon.cases.columns import Columns
from hardwon.cases.labels import Label, starts_like_labels
from hardwon.cases.read import read_labels
from hardwon.config import Config
from hardwon.core.data import Json, as_text, digest, input_key
from hardwon.core.episode import Episode
from hardwon.core.errors import InputError
from hardwon.core.insight import Insight
from hardwon.core.masking import Redact
from hardwon.core.redaction import Redactor
from hardwon.core.text import count
from hardwon.keywords import FilePath
from hardwon.loops.learn.from_traces import failed_traces
from hardwon.playbook import Playbook
from hardwon.runs.traffic import Traffic, holds_records, read_traffic, traffic_file
from hardwon.store.learnings import FILE_NAME, read_rows
from hardwon.store.runs import RunStore
from hardwon.transcripts.exports import holds_traces

_MOST_EPISODES = 400
_MENDED = "The first attempt failed. The steps show why, and what worked in the end."


@dataclass(frozen=True)
class Records:
    """Insights, or failed episodes by a key for each. No agent is run on either."""

    insights: Sequence[Insight] = ()
    episodes: Mapping[str, Episode] | None = None
    notes: Sequence[str] = field(default_factory=list)
    """Sentences for the plan about what was left out."""

    def unstudied(self, playbook: Playbook, run: str, reviewer: str, redact: Redact | None) -> "Records":
        """Return what no other run has settled. What one reviewing model turned down, another may take."""
        origins = (lesson.provenance for lesson in playbook.lessons(retired=True))
        became_lessons = {origin.get("insight") for origin in origins if origin.get("run") != run}
        studied = playbook.history(run).case_uses("study")
        keyed = ((insight_key(insight), insight) for insight in self.insights)
        insights = [
            insight
            for key, insight in keyed
            if key not in became_lessons and digest(key, reviewer) not in studied
        ]
        episodes = ((digest(key, reviewer), episode) for key, episode in (self.episodes or {}).items())
        fresh = [(key, episode) for key, episode in episodes if key not in studied]
        notes = [f"It takes the latest {_MOST_EPISODES} of {len(fresh):,}. Run it again for more."]
        latest = {key: episode.redacted(redact) for key, episode in fresh[-_MOST_EPISODES:]}
        return Records(insights, latest, notes if len(fresh) > _MOST_EPISODES else [])


def read_records(config: Config, playbook: Playbook, redact: Redact | None) -> Records:
    """Read what `--from` names."""
    source, encoding = config.from_, None if config.validate else config.encoding  # It is for cases first.
    if not isinstance(source, str | os.PathLike):
        return Records(_standing(list(map(Redactor(redact).insight, source))))
    if source == "runs":
        return Records(episodes=_failed_in_runs(playbook))
    if starts_like_labels(source, encoding):
        return Records(episodes=_labelled_bad(read_labels(source, Columns(encoding=encoding))))
    if not holds_records(path := traffic_file(Path(source), playbook.state), encoding):
        if holds_traces(os.fspath(source), encoding):
            episodes, notes = failed_traces(os.fspath(source), encoding)
            return Records(episodes=episodes, notes=notes)
        return _read_insights(source, playbook.state, encoding, redact)
    traffic = read_traffic([path], encoding=encoding)
    notes = traffic.notes
    if traffic.orphans:
        notes.append(f"Left out: {count(traffic.orphans, 'feedback')} whose episode is not in {path}.")
    names = {str(record.get("playbook", playbook.name)) for record in traffic.episodes.values()}
    if others := sorted(names - {playbook.name}):
        notes.append(f"Left out: the records of {', '.join(others)}; see --playbook.")
    return Records(episodes=_failed_in_traffic(traffic, playbook.name), notes=notes)


def insight_key(insight: Insight) -> str:
    """Return a hash of what an insight says. Two stages that noticed one thing make one lesson."""
    return digest(insight.target_entity, insight.insight)[:20]


def _read_insights(
    given: FilePath, state: Path | None, encoding: str | None, redact: Redact | None
) -> Records:
    path = Path(given).expanduser()
    if state and str(given) == FILE_NAME and not path.exists():  # Where `reflect` writes by default.
        path = state / FILE_NAME
    try:
        rows = read_rows(path, encoding)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. `hardwon reflect` writes it.") from error
    if rows.bad and not rows.insights and not rows.foreign:
        raise InputError(
            f"{path} holds no insight: --from takes JSON Lines, an object in each line. "
            "If it is a trace export, `hardwon transcripts` says why it cannot be read."
        )
    gaps = sum(insight.is_gap for insight in rows.insights)
    counts = {"gap": gaps, "row of another tool": rows.foreign, "bad line": rows.bad}
    skipped = ", ".join(f"{what}: {number:,}" for what, number in counts.items() if number)
    insights = list(map(Redactor(redact).insight, rows.insights))
    return Records(_standing(insights), notes=[f"Skipped: {skipped}."] if skipped else [])


def _standing(insights: Iterable[Insight]) -> list[Insight]:
    """Return the insights without gaps and repeats, and without what a later line has updated or removed."""
    kept: dict[str, Insight] = {}
    for insight in insights:
        key = insight.finding or insight_key(insight)
        if insight.action == "remove":
            kept = {name: old for name, old in kept.items() if insight_key(old) != insight_key(insight)}
        elif not insight.is_gap:
            kept[key] = insight
    return list(kept.values())


def _failed_in_runs(playbook: Playbook) -> dict[str, Episode]:
    """A run that passed at its first attempt teaches nothing."""
    runs, found = RunStore(playbook.database), {}
    for source in runs.with_episodes(playbook.name):
        if episode := runs.episode(source):
            key = digest(source, episode.score)
            if not episode.passed:
                found[key] = episode
            elif len(episode.steps) > 1:
                first = episode.steps[0]
                found[key] = replace(
                    episode, output=first.get("output") or first.get("report"), score=0.0, feedback=_MENDED
                )
    return found


def _labelled_bad(labels: Iterable[Label]) -> dict[str, Episode]:
    """An episode's key changes with its label, its note and its right answer."""
    found = {}
    for label in labels:
        if label.value is not None and not -1 <= label.value <= 1:
            raise InputError(
                f"The label in {label.place} is {label.value:g}. --from takes good, bad or 0 to 1."
            )
        if label.value is not None and label.value < 1:
            fields = label.case.input, label.output, max(0.0, float(label.value)), label.note
            found[digest(*fields, label.right_answer)] = Episode(
                *fields, label.right_answer, tuple(label.steps)
            )
    return found


def _failed_in_traffic(traffic: Traffic, playbook: str) -> dict[str, Episode]:
    """An episode's key changes with its feedback. Of the requests with one input, the last stands for all."""
    found = {}
    for id, record in traffic.episodes.items():
        expected, output = record.get("expected"), record.get("output")
        score = float(record.get("score", not record.get("feedback")))
        if score < 1 and record.get("input") and record.get("playbook", playbook) == playbook:
            steps, lessons = _listed(record.get("steps")), _listed(record.get("lessons"))
            feedback = as_text(record.get("feedback", ""))
            episode = Episode(
                record["input"], output, score, feedback, expected, tuple(steps), tuple(map(str, lessons))
            )
            found[input_key(episode.input)] = digest(id, score, feedback, expected), episode
    return dict(found.values())


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []
