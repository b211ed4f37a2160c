"""The live lessons as one file for production, and the playbook in memory that it loads as."""

import base64
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError
from hardwon.core.lesson import LATER_FIELDS, Lesson
from hardwon.core.masking import mask
from hardwon.core.user_files import UserFile
from hardwon.playbook import embedding
from hardwon.store.database import Database
from hardwon.store.history import History
from hardwon.store.lessons import LessonStore, RecallSettings, snapshot_row

FORMAT = 2
"""The newest format. A snapshot that needs nothing of it stays at format 1, which every release loads."""
MARK = "hardwon_snapshot"

_SHIPPED_ORIGIN = ("source", "run", "when", "cases", "counts", "synthetic")
"""The rest of a provenance names transcripts and models. `cases` holds only hashes."""


@dataclass(frozen=True)
class Snapshot:
    """A snapshot file, loaded into a database in memory."""

    name: str
    instructions: str
    hash: str
    database: Database


def snapshot_text(store: LessonStore) -> str:
    """Return a snapshot's text. It has each lesson's search terms and vector, so that loading is quick."""
    with store.database.reading():
        rows = [snapshot_row(_shipped(lesson)) for lesson in store.live()]
        later = any("tags" in row or row["lesson"].keys() & LATER_FIELDS for row in rows)
        head: Json = {
            MARK: FORMAT if later else 1,
            "playbook": store.name,
            "version": store.latest_version(live=True),
            "instructions": mask(History(store.database, store.name).setup().get("instructions") or ""),
            "recall": asdict(store.recall_settings()),
        }
        vectors = embedding.vectors_of(store) if head["recall"]["meaning"] else {}
    for row, vector in zip(rows, vectors.values(), strict=False):
        row["vector"] = base64.b64encode(vector).decode()
    head["hash"] = digest(head, rows)
    return json.dumps(head)[:-1] + ', "lessons": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]}\n"


def load_snapshot(path: Path) -> Snapshot:
    """Read a snapshot file. Raises `InputError` if it is damaged, changed or of a newer format."""
    try:
        document: Json = json.loads(UserFile.read(path, needed=True).text)
        if document[MARK] > FORMAT:
            raise InputError(f"{path} was written by a newer version of Hardwon. Upgrade to load it.")
        stated, rows = document.pop("hash"), document.pop("lessons")
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(
            f"{path} is no whole snapshot. `playbook export --format snapshot` writes one."
        ) from None
    if digest(document, rows) != stated:
        raise InputError(f"{path} was changed after it was exported: its hash does not fit. Export it again.")
    settings = RecallSettings(**document["recall"])
    store = LessonStore.in_memory(document["playbook"], settings, document["instructions"])
    store.load_snapshot(rows, document["version"])
    if settings.meaning:
        store.save_vectors({row["lesson"]["id"]: base64.b64decode(row["vector"]) for row in rows})
        embedding.load()
    return Snapshot(document["playbook"], document["instructions"], stated, store.database)


def _shipped(lesson: Lesson) -> Lesson:
    provenance = {name: value for name, value in lesson.provenance.items() if name in _SHIPPED_ORIGIN}
    return replace(lesson, provenance=provenance)
