"""Comparing texts as a reader would, whatever characters they were typed with.

This is for scoring only. The hashes of cases use `core.data.normalise`, which must never change.
"""

import unicodedata

import regex

from hardwon.core.data import Json, as_text

LETTER = (
    r"[[\p{L}\p{M}]--[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}"
    r"\p{Myanmar}\p{Tibetan}]]"
)
"""A pattern, for `regex.V1`, of a letter in a script that sets its words apart with spaces."""

_QUOTES = str.maketrans(dict.fromkeys("‘’‚‛′ʼʹ´‹›", "'") | dict.fromkeys("“”„‟″«»「」『』", '"'))
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_DASH = regex.compile(r"[\p{Pd}−]")
_RAISED = regex.compile(r"(?<=\d)(?=[⁰¹²³⁴-⁹⁻])")
_FRACTION = regex.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_INNER_SPACES = regex.compile(r"(?<=\S)[^\S\n]++(\n?)")
_FULL_STOPS = tuple(".。।॥۔։።။។᙮།")
_IS_LETTER = regex.compile(LETTER, regex.V1)
_SHORT_LAST_WORD = regex.compile(rf"(?<!{LETTER}){LETTER}{{1,2}}$", regex.V1)
_WORD_START = regex.compile(rf"(?<!{LETTER}|\d)", regex.V1)
_WORD_END = regex.compile(rf"(?!{LETTER}|\d)", regex.V1)
_NUMBER_START = regex.compile(
    rf"(?<!{LETTER}|\d|\d[.:/]|(?<!\S)\.|(?<!{LETTER}|\d)-)(?!(?<=\d,)\d{{3}}(?!\d))", regex.V1
)
_NUMBER_END = regex.compile(rf"(?!{LETTER}|\d|[:/]\d|\.0*[1-9]|,\d{{3}}(?!\d))", regex.V1)


def plain_characters(text: str) -> str:
    """Replace wide, joined and typographic characters with plain ones, and drop the invisible ones."""
    if text.isascii():
        return text
    # Otherwise 10² would become 102, and 1½ would become 11/2.
    text = _FRACTION.sub(" ", _RAISED.sub("^", _INVISIBLE.sub("", text)))
    return _DASH.sub("-", unicodedata.normalize("NFKC", text.translate(_QUOTES))).replace("⁄", "/")


def folded(value: Json) -> str:
    """Return a form in which values are equal if they differ only in case, typography or a full stop.

    Line breaks and the indentation of later lines still count.
    """
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = _caseless(as_text(value)).replace("\r\n", "\n")
    text = _INNER_SPACES.sub(lambda match: match[1] or " ", text).strip()
    return text[:-1].strip() if text.endswith(_FULL_STOPS) else text


def mentions(text: Json, part: Json) -> bool:
    """Whether a text holds `part`. A number or a short word must stand alone, and a longer word start one."""
    whole, wanted = " ".join(_caseless(as_text(text)).split()), " ".join(folded(part).split())
    if not wanted:  # It is no more than a full stop.
        return _caseless(as_text(part)).strip() in whole
    start, end = _boundary_before(wanted), _boundary_after(wanted)
    at = whole.find(wanted)
    while at >= 0:
        if (not start or start.match(whole, at)) and (not end or end.match(whole, at + len(wanted))):
            return True
        at = whole.find(wanted, at + 1)
    return False


def _boundary_before(wanted: str) -> regex.Pattern[str] | None:
    if wanted[0].isdecimal():
        return _NUMBER_START
    return _WORD_START if wanted[0] == "-" or _IS_LETTER.match(wanted[0]) else None


def _boundary_after(wanted: str) -> regex.Pattern[str] | None:
    if wanted[-1].isdecimal():
        return _NUMBER_END
    return _WORD_END if _SHORT_LAST_WORD.search(wanted) else None


def _caseless(text: str) -> str:
    """Turkish pairs the dotted and dotless i differently, so they have to be one letter."""
    text = plain_characters(text).casefold().replace("i\u0307", "i").replace("ı", "i")
    return unicodedata.normalize("NFC", text)
