"""Making outside text safe to show, to send and to count."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
# Control characters other than tab and newline, and the marks that reorder what a terminal shows.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"(?:\x1b|\\u001b)\[[0-9;?]*[A-Za-z]")
_EMOJI_VARIANT = re.compile("[\ufe0f\U0001f3fb-\U0001f3ff]")
_PIECE = re.compile(r"[A-Za-z]{1,6}|\S|\n")


def well_formed(text: str) -> str:
    """Replace halves of characters, which cannot be encoded."""
    return _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Escape the characters that a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def without_colour(text: str) -> str:
    """Remove colour codes. Do this before masking, because a code can stand in the middle of a secret."""
    return _COLOUR.sub("", text)


def plain_emoji(text: str) -> str:
    """Remove skin tones and the selector of an emoji's style, so that every thumbs up is the same one."""
    return _EMOJI_VARIANT.sub("", text)


def clip(text: str, limit: int) -> str:
    """Shorten a text to `limit` characters by cutting out its middle.

    Mask the text first, because half a secret is no longer recognised.
    """
    if len(text) <= limit:
        return text
    tail = (limit - 1) // 3
    return text[: limit - 1 - tail] + "…" + text[len(text) - tail :]


def one_line(text: str, limit: int) -> str:
    """Collapse all white space, and shorten the text to `limit` characters."""
    return clip(" ".join(text.split()), limit)


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 case` or `1,200 cases`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens without a tokenizer. The estimate errs on the high side in any script."""
    size = len(text.encode(errors="replace"))
    return max(-(-size // 3), len(_PIECE.findall(text)))
