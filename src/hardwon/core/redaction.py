"""The user's own function for taking customers' data out of text."""

from collections.abc import Callable

from hardwon.core.data import Json
from hardwon.core.errors import InputError

Redact = Callable[[str], str]


def redacted(value: Json, redact: Redact | None) -> Json:
    """With `redact` applied to every text inside. Its failure stops the work, so nothing slips past."""
    if redact is None:
        return value
    if isinstance(value, dict):
        return {key: redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(item, redact) for item in value]
    if not isinstance(value, str):
        return value
    try:
        result = redact(value)
    except Exception as error:  # noqa: BLE001 - its message may hold the very text
        raise InputError(f"The redact function raised {type(error).__name__}. Fix it.") from None
    if not isinstance(result, str):
        raise InputError(f"The redact function has to return text, not {type(result).__name__}.")
    return result
