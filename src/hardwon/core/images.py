"""Images inside a case. Wherever only text can go, a short mark stands for each."""

import base64
import hashlib
import mimetypes
import re
from collections.abc import Iterator
from typing import Any

from hardwon.core.errors import InputError

IMAGE_TOKENS = 1600
"""About the most that providers count for one image, which they scale down first."""
MARK = re.compile(r"(\[image [0-9a-f]{10}\])")

_DATA_URL = re.compile(r"data:image/[\w.+-]+(?:;[\w-]+=[\w.-]+)*;base64,[\w+/=-]+", re.ASCII)
_PART_TYPES = ("image_url", "input_image", "image")


def mark_of(url: str) -> str:
    """Return the text that stands for an image. It differs from image to image."""
    return f"[image {hashlib.sha256(url.encode(errors='replace')).hexdigest()[:10]}]"


def image_in(part: Any) -> str | None:
    """Return the URL of a message's part that is an image, in OpenAI's, Anthropic's or LangChain's form."""
    if not isinstance(part, dict) or part.get("type") not in _PART_TYPES:
        return None
    source = next((part[key] for key in ("image_url", "source", "image") if part.get(key)), part)
    if isinstance(source, dict):
        kind, data = (
            source.get("media_type") or source.get("mime_type"),
            source.get("data", source.get("base64")),
        )
        source = f"data:{kind};base64,{data}" if kind and data else source.get("url")
    if not isinstance(source, str):
        return None
    return "".join(source.split()) if source.startswith("data:") else source  # Base64 may come in lines.


def images_in(value: Any) -> Iterator[str]:
    """Yield the URL of each image in a JSON value: parts of messages, and `data:` URLs in any text."""
    if url := image_in(value):
        yield url
    elif isinstance(value, str):
        yield from _DATA_URL.findall(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from images_in(item)


def without_images(value: Any) -> Any:
    """Return a JSON value with a mark in place of each image."""
    if url := image_in(value):
        return {"type": "text", "text": mark_of(url)}
    if isinstance(value, str):
        return _DATA_URL.sub(lambda found: mark_of(found[0]), value)
    if isinstance(value, dict):
        return {key: without_images(item) for key, item in value.items()}
    return [without_images(item) for item in value] if isinstance(value, list | tuple) else value


def without_image_data(text: str) -> str:
    """Return a text without the `data:` URLs of images, and without marks."""
    return MARK.sub("", _DATA_URL.sub("", text))


def decoded(url: str) -> tuple[str, bytes | None]:
    """Return an image's media type, and its bytes unless it is on the web. No file is ever read."""
    if url.lower().startswith(("http://", "https://")):
        guessed = mimetypes.guess_type(url.partition("?")[0])[0] or ""
        return guessed if guessed.startswith("image/") else "image/jpeg", None
    head, _, data = url.partition(",")
    try:
        if _DATA_URL.fullmatch(url):
            return head[5:].partition(";")[0], base64.urlsafe_b64decode(data + "==")
    except ValueError:
        pass
    raise InputError(
        f"The image {url[:40]!r} cannot be sent. Give it as an https:// URL, or whole as "
        "data:image/png;base64,DATA."
    )


def in_order(text: str, images: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield pairs of "text" or "image" and its value, with each image in the place of its mark.

    An image whose mark is elsewhere in the prompt comes first, with that mark as its label.
    """
    by_mark = {mark_of(url): url for url in images}
    for mark, url in by_mark.items():
        if mark not in text:
            yield from (("text", mark), ("image", url))
    for piece in MARK.split(text):
        if piece.strip():
            yield ("image", by_mark[piece]) if piece in by_mark else ("text", piece)
