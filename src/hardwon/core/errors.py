"""Errors, split by who has to act. Each carries the exit code of the command line."""


class HardwonError(Exception):
    """Anything that Hardwon refuses or cannot do. The message says what to do next."""

    exit_code = 3
    run: str | None = None
    """The run that this error stopped, if `resume` can continue it."""


class InputError(HardwonError, ValueError):
    """The user has to change an argument, a setting or a file."""

    exit_code = 2


class Fault(HardwonError):
    """A provider or the machine failed. It is never a score, a vote or a lesson."""


class BudgetExhausted(HardwonError):
    """The run reached one of its limits."""

    exit_code = 4


class UnusableReply(HardwonError):
    """A model answered, but the reply was cut off or had the wrong shape on every attempt."""
