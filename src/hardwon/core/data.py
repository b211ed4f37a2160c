"""JSON values, and the one way each is shown, compared and hashed."""

import hashlib
import json
import unicodedata
from collections.abc import Iterator
from typing import Any, TypeAlias

from hardwon.core.images import image_in, without_image_data

Json: TypeAlias = Any
"""Whatever `json.loads` can return."""

Input: TypeAlias = str | dict[str, Json] | list[dict[str, Json]]
"""What an agent is asked: text, an object, or chat messages with `role` and `content`."""


def as_text(value: Json) -> str:
    """Return text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def texts_in(value: Json) -> Iterator[str]:
    """Yield every string inside a value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def words_of(value: Json) -> str:
    """Return the text inside a value, without images, or the keys and roles that all such values share."""
    if is_chat(value):
        return "\n".join(words_of(message["content"]) for message in value if message["role"] != "system")
    if image_in(value):
        return ""
    if isinstance(value, dict | list):
        return "\n".join(map(words_of, value.values() if isinstance(value, dict) else value))
    return "" if value is None else without_image_data(as_text(value))


def is_chat(value: Json) -> bool:
    """Whether `value` is a list of chat messages."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(item, dict) and "role" in item and "content" in item for item in value)
    )


def normalise(value: Json) -> str:
    """Return a form in which values are equal if they differ only in case, spacing or key order."""
    text = value if isinstance(value, str) else json.dumps(_normalised_leaves(value), sort_keys=True)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".!?。 ")


def _normalised_leaves(value: Json) -> Json:
    if isinstance(value, dict):
        return {normalise(key): _normalised_leaves(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalised_leaves(item) for item in value]
    return normalise(value) if isinstance(value, str) else value


def digest(*values: Json) -> str:
    """Return a stable 128-bit hash. Stored keys and the split of every case depend on it."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def input_key(input: Input) -> str:
    """Return the hash by which a case is known. Inputs that differ only in case and spacing share it."""
    return digest(normalise(input))
