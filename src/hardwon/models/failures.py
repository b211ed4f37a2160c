"""Telling a provider's passing trouble from what no retry will mend."""

import re
from collections.abc import Sequence

from pydantic_ai import exceptions

from hardwon.core.masking import MASK, mask
from hardwon.core.text import one_line
from hardwon.models.exchange import TOO_LONG, FailedRequest

_OUT_OF_QUOTA = ("insufficient_quota", "exceeded your current quota", "credit balance is too low")
_HINTS = {
    401: "Check the key; a custom server gets one only through --api-key-env",
    403: "Check that the key may use this model",
    404: "Check the model's name, and the base URL, which usually ends in /v1",
}


def classify(error: Exception, secrets: Sequence[str]) -> FailedRequest:
    if isinstance(error, exceptions.ModelConnectionError):
        arrived = error.phase not in ("pool", "connect")
        what = "the connection broke or timed out" if arrived else "nothing answers at that address"
        return FailedRequest(f"{what} ({_said(error.message, secrets)})", "retry", arrived=arrived)
    if not isinstance(error, exceptions.ModelAPIError):
        garbled = isinstance(error, exceptions.UnexpectedModelBehavior)
        return FailedRequest(
            f"{type(error).__name__}: {_said(error, secrets)}", "retry" if garbled else "stop"
        )
    status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else None
    body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
    said = f"HTTP {status}: {_said(body, secrets)}" if status else _said(error.message, secrets)
    if (
        isinstance(error, exceptions.ModelQuotaExceededError)
        or status == 402
        or any(sign in str(error.body).lower() for sign in _OUT_OF_QUOTA)
    ):
        return FailedRequest(f"its quota is used up ({said}). Add credit or raise the quota", "stop")
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return FailedRequest(f"{TOO_LONG} ({said}). Use a larger context", "stop")
    if status == 429 or isinstance(error, exceptions.ModelRateLimitError):
        return FailedRequest(f"it is rate limited ({said}). Try fewer --jobs", "slow down", wait=_wait(error))
    if status in _HINTS:
        return FailedRequest(f"{said}. {_HINTS[status]}", "stop")
    refused = isinstance(error, exceptions.ModelRequestRejectedError) or (
        status is not None and status < 500 and status not in (408, 409)
    )
    return FailedRequest(said, "stop" if refused else "retry", wait=_wait(error))


def _wait(error: exceptions.ModelAPIError) -> float | None:
    """Servers also send fractions of a second, which the standard, and pydantic-ai, do not provide for."""
    header = (getattr(error, "headers", None) or {}).get("retry-after", "")
    return (
        float(header)
        if error.retry_after is None and re.fullmatch(r"\d+\.\d+", header)
        else error.retry_after
    )


def _said(message: object, secrets: Sequence[str]) -> str:
    text = str(message)
    for secret in secrets:
        text = text.replace(secret, MASK)
    return one_line(mask(text), 400).rstrip(".")
