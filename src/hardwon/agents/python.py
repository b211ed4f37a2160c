"""`py:MODULE:NAME`: a user's function or pydantic-ai agent."""

import asyncio
import contextlib
import inspect
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from hardwon.agents.agent import AgentFailed, Reply
from hardwon.agents.parameters import Parameters
from hardwon.agents.returned import as_data, collected, drained
from hardwon.core.chat import Tool, tools_of
from hardwon.core.data import Input
from hardwon.core.errors import InputError
from hardwon.core.event_loops import USE_THE_ASYNC_FORM, CalledInTheWrongPlace, guarding_against_deadlock
from hardwon.core.tasks import call_function
from hardwon.core.text import one_line
from hardwon.core.usage import Usage
from hardwon.models.user_errors import causes, sort_user_error
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.copies import Copy
from hardwon.user_code import describe

# Python, sqlite3, math-verify and asyncio give these errors no type of their own.
_WRONG_THREAD = re.compile(
    r"only works in main thread|only be used in that same thread|usage of signal\.alarm"
)
_WRONG_LOOP = re.compile(r"Event loop is closed|(?:attached|bound) to a different (?:event )?loop")


class PythonAgent:
    """A function, sync or async, or a pydantic-ai `Agent`."""

    def __init__(self, target: Any, timeout: float, instructions: str = "") -> None:
        self._instructions = instructions
        self._target = target
        self._timeout = timeout
        self.parameters = None if _is_pydantic_ai_agent(target) else Parameters(target)
        """The parameters of a function. A pydantic-ai agent has none."""

    @property
    def description(self) -> str:
        """A function's docstring, or the fixed instructions of a pydantic-ai agent besides the run's own."""
        if self.parameters is not None:
            return docstring_of(self._target)
        from hardwon.agents.pydantic_ai import fixed_instructions, without_instructions

        return fixed_instructions(without_instructions(self._target, self._instructions))

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The tools that a function's attribute `tools` defines, or a pydantic-ai agent's functions."""
        if self.parameters is not None:
            holder = getattr(self._target, "__self__", self._target)
            return tools_of({"tools": getattr(holder, "tools", None)})
        from hardwon.agents.pydantic_ai import function_tools

        return function_tools(self._target)

    async def answer(self, input: Input, guidance: Guidance, edit: str = "") -> Reply:
        # A copy, because agents append to the message list that they are given.
        call = self._prepared(deepcopy(input), guidance, edit)
        is_async = inspect.iscoroutinefunction(self._target) or inspect.isasyncgenfunction(self._target)
        guard = guarding_against_deadlock(self._target) if is_async else contextlib.nullcontext()
        try:
            async with asyncio.timeout(self._timeout) as deadline, guard:
                reply = await collected(await call())
        except (AgentFailed, CalledInTheWrongPlace):
            raise
        except (Exception, SystemExit) as error:
            if deadline.expired():
                raise AgentFailed(f"The agent gave no answer within {self._timeout:g} s.") from error
            said = one_line(describe(error), 600)
            if remedy := remedy_for_place(error):
                raise CalledInTheWrongPlace(f"The agent raised {said.rstrip('.')}. {remedy}") from error
            if failure := sort_user_error(error):
                raise failure.fault(f"The agent's provider failed: {said}") from error
            raise AgentFailed(f"The agent raised {said}") from error
        return as_data(replace(reply, usage=_as_usage(reply.usage)))

    async def work(self, brief: str, copy: Copy) -> Reply:
        """Call it as a worker, whose input is the `brief`, and the `dir` in which to work."""
        return await self.answer({"brief": brief, "dir": str(copy.cwd)}, Guidance())

    def _prepared(self, input: Input, guidance: Guidance, edit: str) -> Callable[[], Awaitable[Any]]:
        target = self._target
        if self.parameters is None:
            from hardwon.agents.pydantic_ai import run_agent, without_instructions

            target = without_instructions(target, self._instructions) if edit else target
            return partial(run_agent, target, input, guidance, edit)
        arguments, keywords = self.parameters.arguments(input, guidance)
        if inspect.iscoroutinefunction(target):
            return partial(target, *arguments, **keywords)
        return partial(call_function, lambda: drained(target(*arguments, **keywords)))


def docstring_of(function: object) -> str:
    """Return the docstring of a user's function or callable object, or "" if it has none."""
    if isinstance(function, partial):
        return docstring_of(function.func)
    return inspect.cleandoc(text) if isinstance(text := function.__doc__, str) else ""


def needs_its_thread(error: BaseException) -> bool:
    """Return whether a user's code failed because it ran on a worker thread."""
    return any(_WRONG_THREAD.search(str(cause)) for cause in causes(error))


def remedy_for_place(error: BaseException) -> str | None:
    """Return what to do if a user's code failed because of the thread or the loop that it ran on."""
    if needs_its_thread(error):
        return (
            "It ran on a worker thread. To run on yours, it has to be `async def`. Inside a running event "
            "loop, also call Hardwon's async form, such as `aevaluate`."
        )
    if any(isinstance(cause, RuntimeError) and _WRONG_LOOP.search(str(cause)) for cause in causes(error)):
        return (
            f"It uses a client or another object that belongs to another event loop. "
            f"{USE_THE_ASYNC_FORM} If that loop is closed, make the object anew."
        )
    return None


def _is_pydantic_ai_agent(target: object) -> bool:
    agents = sys.modules.get("pydantic_ai.agent")
    return agents is not None and isinstance(target, agents.AbstractAgent)


def _as_usage(reported: object) -> Usage | None:
    """Read what an agent says that it spent: our own `Usage`, a dict, or an SDK's usage object."""
    if reported is None:
        return None

    def field(*paths: str) -> Any:
        found = (reduce(_member, path.split("."), reported) for path in paths)
        return next((value for value in found if value is not None), None)

    def tokens(*paths: str) -> int:
        return int(field(*paths) or 0)

    try:
        calls, cost = field("calls", "requests"), field("cost")
        # Anthropic alone leaves these two out of its input tokens.
        cached, stored = tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens")
        read = (
            tokens("prompt_tokens")
            if field("input_tokens") is None
            else tokens("input_tokens") + cached + stored
        )
        return Usage(
            1 if calls is None else int(calls),
            read,
            tokens("output_tokens", "completion_tokens"),
            None if cost is None else float(cost),
            cached
            or tokens(
                "cached_tokens",
                "cache_read_tokens",
                "input_tokens_details.cached_tokens",
                "prompt_tokens_details.cached_tokens",
            ),
            stored or tokens("cache_write_tokens"),
            tokens(
                "reasoning_tokens",
                "output_reasoning_tokens",
                "output_tokens_details.reasoning_tokens",
                "completion_tokens_details.reasoning_tokens",
            ),
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"The agent's Reply.usage should hold numbers, but it is {reported!r}.") from error


def _member(holder: object, name: str) -> object:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
