"""Telling a provider's fault from a user's own bug, in an exception from their code."""

# By name, so that no SDK has to be imported to recognise its errors.
_PROVIDER_ERRORS = {
    ("openai", "APIError"),
    ("anthropic", "APIError"),
    ("google", "APIError"),
    ("groq", "APIError"),
    ("pydantic_ai", "ModelAPIError"),
    ("hardwon", "Fault"),
    ("httpx", "TransportError"),
    ("httpx2", "TransportError"),
    ("requests", "ConnectionError"),
    ("requests", "Timeout"),
    ("socket", "gaierror"),
    ("builtins", "ConnectionError"),
}
_FAULT_STATUSES = {401, 402, 403, 408, 429, *range(500, 600)}
_DEEPEST_CAUSE = 10


def is_provider_fault(error: BaseException) -> bool:
    """It looks at the error and at those that it was raised from."""
    for _ in range(_DEEPEST_CAUSE):
        kinds = {(kind.__module__.split(".")[0], kind.__name__) for kind in type(error).__mro__}
        if kinds & _PROVIDER_ERRORS or _http_status(error) in _FAULT_STATUSES:
            return True
        cause = error.__cause__ or getattr(error, "reason", None)
        if not isinstance(cause, BaseException):
            break
        error = cause
    return False


def _http_status(error: BaseException) -> int | None:
    holders = (error, getattr(error, "response", None))
    statuses = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status"))
    return next((status for status in statuses if isinstance(status, int)), None)
