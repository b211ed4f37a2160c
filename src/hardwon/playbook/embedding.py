"""Texts as vectors, for recall by meaning. Vectors are stored, so another model needs a migration."""

import os
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

from hardwon.core.data import words_of
from hardwon.core.errors import Fault, InputError
from hardwon.core.lesson import Lesson, Recall, searchable_text
from hardwon.core.text import one_line, well_formed
from hardwon.store.lessons import LessonStore

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
_PACKAGES = ("onnxruntime", "tokenizers", "huggingface_hub", "numpy")
_MOST_TOKENS = 256
_LONGEST_TEXT = 8 * _MOST_TOKENS
_SCALE = 256
"""A unit vector's parts are small enough to fit a byte each at this scale."""
_MIN_COSINE = 0.25
_WORDS_BONUS = 0.05
"""What the best match by words adds to its cosine. The second best adds half as much, and so on."""


def search(store: LessonStore, text: str, limit: int, way: Recall | None = None) -> list[Lesson]:
    """Return the live lessons that are close to `text` in meaning or share words with it, best first."""
    if not text.strip() or not (vectors := vectors_of(store, way)):
        return []
    bonus = {lesson.id: _WORDS_BONUS / rank for rank, lesson in enumerate(store.search(text, limit, way), 1)}
    scores = {
        id: cosine + bonus.get(id, 0)
        for id, cosine in zip(vectors, cosines(embed(text), list(vectors.values())), strict=True)
        if cosine >= _MIN_COSINE or id in bonus
    }
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:limit]
    return [lesson for id in best if (lesson := store.get(id))]


def vectors_of(store: LessonStore, way: Recall | None = None) -> dict[str, bytes]:
    """Return each live lesson's vector by its id, in order. Those that are not stored are computed now."""
    stored = store.vectors(way)
    computed = {} if all(stored.values()) else _embed_lessons(store.lessons_without_vectors())
    return {id: vector or computed[id] for id, vector in stored.items()}


def save_missing_vectors(store: LessonStore) -> None:
    """Store the vectors that a playbook lacks, if it recalls by meaning.

    Editing a lesson must not need the model, so this does nothing if the model would have to be fetched.
    """
    if store.recall_settings().meaning and (missing := store.lessons_without_vectors()) and is_available():
        store.save_vectors(_embed_lessons(missing))


def embed(text: str) -> bytes:
    """Return a text's vector. Of a long text, only the start counts."""
    return _embedded(text[:_LONGEST_TEXT])


def cosines(query: bytes, vectors: Sequence[bytes]) -> list[float]:
    """Return how close each vector is to the query's."""
    import numpy as np

    rows = np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), len(query))
    # In whole numbers, so that no machine rounds a near tie its own way.
    products = np.einsum("ij,j->i", rows, np.frombuffer(query, np.int8), dtype=np.int32)
    return list((products / _SCALE**2).tolist())


def is_available() -> bool:
    """Whether `embed` works here without a download."""
    return _installed() and _cached_files() is not None


def load() -> None:
    """Load the model, so that it cannot fail in the middle of a run or a request."""
    _encoder()


def _embed_lessons(lessons: Sequence[Lesson]) -> dict[str, bytes]:
    """A lesson that is only an example is embedded by its input alone, because a query is an input."""
    return {
        lesson.id: embed(
            words_of(lesson.example.input)
            if lesson.example and lesson.example_only
            else searchable_text(lesson)
        )
        for lesson in lessons
    }


@lru_cache(20_000)
def _embedded(text: str) -> bytes:
    vector = _encoder()(well_formed(text))
    return bytes((vector * _SCALE / (vector @ vector) ** 0.5).round().clip(-127, 127).astype("int8"))


@cache
def _encoder() -> Callable[[str], Any]:
    if not _installed():
        raise InputError(
            "Recall by meaning needs the extra `meaning`: install Hardwon again as `.[meaning]`."
        )
    weights, vocabulary = _cached_files() or _download()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Its wheels report to their maker from the import on.
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    # One short text gains little from more threads, and a pool does not survive a fork.
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        spec = Tokenizer.from_file(vocabulary)
    except Exception as error:  # Neither library has a class for its errors.
        raise Fault(
            f"Cannot load {REPOSITORY}: {one_line(str(error), 200)} Delete it from the Hugging Face cache, "
            "and it is fetched again."
        ) from error
    spec.padding = spec.truncation = None
    tokenizer = spec.compile()

    def encode(text: str) -> Any:
        *start, end = tokenizer.encode(text).ids
        ids = np.array([[*start[: _MOST_TOKENS - 1], end]], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, given)[0][0].mean(axis=0)

    return encode


def _installed() -> bool:
    return all(map(find_spec, _PACKAGES))


def _cached_files() -> list[str] | None:
    from huggingface_hub import try_to_load_from_cache

    found = [try_to_load_from_cache(REPOSITORY, file, revision=_REVISION) for file in _FILES]
    return list(map(str, found)) if all(isinstance(path, str) for path in found) else None


def _download() -> list[str]:
    import httpx2
    from huggingface_hub import errors, hf_hub_download

    try:
        return [str(hf_hub_download(REPOSITORY, file, revision=_REVISION)) for file in _FILES]
    except (OSError, httpx2.HTTPError, errors.EntryNotFoundError) as error:
        raise Fault(
            f"Recall by meaning needs {REPOSITORY} from huggingface.co, once: {one_line(str(error), 300)}"
        ) from error
