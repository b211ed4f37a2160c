"""Reading recorded episodes back, each with the feedback that followed it."""

import codecs
import gzip
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hardwon.core.data import Json, normalise
from hardwon.core.errors import InputError
from hardwon.runs.recorder import FILE, FORMAT

_LONGEST_LINE = 16 * 2**20


@dataclass
class Traffic:
    episodes: dict[str, dict[str, Json]] = field(default_factory=dict)
    """By id, in the order of the files."""
    other_lines: int = 0
    orphans: int = 0
    """Feedback whose episode is in none of the files."""


def traffic_file(given: Path, state: Path | None) -> Path:
    """A state folder stands for its file, and the bare name for that of this project."""
    path = state / FILE if state and str(given) == FILE and not given.exists() else given.expanduser()
    return path / FILE if path.is_dir() else path


def holds_records(path: Path) -> bool:
    return path.is_file() and any(_records(path))


def read_traffic(paths: Sequence[Path], *, texts: bool = True) -> Traffic:
    """Feedback may come before its episode, or in another file. Without `texts`, only answers are kept."""
    traffic, later = Traffic(), dict[str, list[dict[str, Json]]]()
    unwanted = () if texts else ("input", "steps", "feedback", "lessons")
    for record in (record for path in paths for record in _records(path)):
        if record is None:
            traffic.other_lines += 1
            continue
        kept = {name: value for name, value in record.items() if value is not None and name not in unwanted}
        if record["type"] == "feedback":
            later.setdefault(str(record["id"]), []).append(kept)
        else:
            traffic.episodes[str(record["id"])] = kept
    for id, updates in later.items():
        traffic.orphans += id not in traffic.episodes
        for update in sorted(updates, key=lambda one: str(one.get("at"))) if id in traffic.episodes else ():
            traffic.episodes[id] |= {
                name: update[name] for name in ("score", "feedback", "expected") if name in update
            }
    for episode in traffic.episodes.values():
        if "expected" in episode:
            episode.setdefault(
                "score", float(normalise(episode["expected"]) == normalise(episode.get("output")))
            )
    return traffic


def _records(path: Path) -> Iterator[dict[str, Json] | None]:
    """None for any other line, such as one of the application's log."""
    try:
        with path.open("rb") as file:
            start = file.read(2)
        encoding = "utf-16" if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        with (gzip.open if start == b"\x1f\x8b" else open)(
            path, "rt", encoding=encoding, errors="replace"
        ) as lines:
            while line := lines.readline(_LONGEST_LINE):
                if line.strip():
                    yield _record(line, path)
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _record(line: str, path: Path) -> dict[str, Json] | None:
    try:
        record: dict[str, Json] = json.loads(line[max(0, line.find("{")) :])  # A log may put a time in front.
    except (ValueError, RecursionError):
        return None
    if (
        not isinstance(record, dict)
        or record.get("type") not in ("episode", "feedback")
        or "id" not in record
    ):
        return None
    if isinstance(record.get("format"), int) and record["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer version of Hardwon. Upgrade to read it.")
    score, share = record.get("score") or 0, record.get("holdout") or 0
    sound = all(isinstance(one, int | float) and 0 <= one <= 1 for one in (score, share))
    return record if sound and isinstance(record.get("version") or 0, int) else None
