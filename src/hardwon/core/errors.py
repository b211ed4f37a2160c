"""Errors, split by who has to act. Each carries the exit code of the command line."""

import errno

_OF_THE_MACHINE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class HardwonError(Exception):
    """Anything that Hardwon refuses or cannot do. The message says what to do next."""

    exit_code = 3
    """The code with which the command line exits."""
    run: str | None = None
    """The run that this error stopped, if `resume` can continue it."""


class InputError(HardwonError, ValueError):
    """The user has to change an argument, a setting or a file."""

    exit_code = 2


class Fault(HardwonError):
    """A provider or the machine failed. It is never a score, a vote or a lesson."""


class CaseFault(Fault):
    """A provider will not answer one request, such as one that its filter refuses, but answers others."""


class PromptTooLong(CaseFault):
    """A prompt does not fit the model's context."""


class TooManyRefusals(Fault):
    """So many cases met a `CaseFault` that the run cannot do without them."""


class ScorerFailed(InputError):
    """The user's scorer crashed or gave no score. That says nothing about the agent, so it stops the run."""


class BudgetExhausted(HardwonError):
    """The run reached one of its limits."""

    exit_code = 4


class ReserveReached(BudgetExhausted):
    """All that is left of a limit is kept for a later part of the run."""


class UnusableReply(HardwonError):
    """A model answered, but the reply was cut off or had the wrong shape on every attempt."""


def cannot(action: str, error: OSError, remedy: str = "") -> HardwonError:
    """Return the error for a file that failed: a `Fault` for the disk, and an `InputError` for the path."""
    if error.errno in _OF_THE_MACHINE:
        return Fault(f"Cannot {action}: {error.strerror}. Check the disk, and that it has space.")
    return InputError(f"Cannot {action}: {error.strerror}. {remedy}".rstrip())
