"""What code alone can say of a moment. It holds no count, so that it reads the same after a recurrence."""

from typing import Literal

from hardwon.loops.reflect.moment import Moment
from hardwon.loops.reflect.symptoms import something_was_missing

InsightKind = Literal["false_assumption", "tool_failure", "successful_strategy"]


def kind_of(moment: Moment) -> InsightKind:
    if moment.fix or moment.kind == "summary":
        return "successful_strategy"
    if moment.kind in ("failure", "giving up") and not something_was_missing(moment.error):
        return "tool_failure"
    return "false_assumption"


def statement(moment: Moment) -> str:
    attempt = f"`{moment.attempt}`" if moment.attempt else "a tool call"
    match moment.kind:
        case "failure":
            return _failure(moment, attempt if moment.attempt else "A tool call")
        case "repetition":
            return f"{attempt} was run again and again, with the same result each time."
        case "refusal":
            return f"The user refused {attempt}" + (f' and said: "{moment.said}"' if moment.said else ".")
        case "correction":
            after = f" after {attempt}" if moment.attempt else ""
            return f'The user corrected the agent{after}: "{moment.said}"'
        case "assumption":
            return f'An assumption proved false: "{moment.said}"'
        case "giving up":
            return f'The agent gave up: "{moment.said}"'
        case "summary":
            return f'The agent summed up: "{moment.said}"'


def _failure(moment: Moment, attempt: str) -> str:
    failed = f'{attempt} failed with "{moment.error}"' if moment.error else f"{attempt} failed with no output"
    after = f" after `{moment.between}`" if moment.between else ""
    if not moment.fix:
        return f"{failed}.{' Further tries failed in the same way.' if moment.tries > 1 else ''}"
    if moment.unchanged:
        return f"{failed}, and worked{after or ' when it was tried again unchanged'}."
    if moment.fix == moment.attempt:
        return f"{failed}, and worked with a small change{after}."
    return f"{failed}. `{moment.fix}` worked{after or ' instead'}."
