"""The types of the keywords that the public functions share. `config` has their meanings and defaults."""

import os
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypedDict, TypeVar

from hardwon.cases.case import Case
from hardwon.config import Config
from hardwon.core.data import Json
from hardwon.playbook import Playbook
from hardwon.runs.events import Handler

if TYPE_CHECKING:  # pydantic-ai takes seconds to load.
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.models import Model as PydanticModel
else:
    AbstractAgent = list
    PydanticModel = object

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

FilePath: TypeAlias = str | os.PathLike[str]
Cases: TypeAlias = FilePath | Iterable[Case | Mapping[str, Json]]
"""A file of cases, or the cases themselves."""
ModelLike: TypeAlias = str | PydanticModel
"""A spec such as `openai:NAME`, or a pydantic-ai `Model`."""
AgentLike: TypeAlias = str | Callable[..., Any] | AbstractAgent[Any, Any]
"""A spec such as `py:bot:answer`, a function, or a pydantic-ai `Agent`."""
ScorerLike: TypeAlias = str | Callable[..., Any]
"""A spec such as `exact` or `judge:RUBRIC`, or a function of a case and an output."""


class RunOptions(TypedDict, total=False):
    """The options of every function that calls a model."""

    playbook: Playbook | str | None
    """A playbook, or the name of one in the state folder."""
    state: FilePath | None
    """The state folder."""
    encoding: str | None
    """The encoding of the files, where it is not detected correctly."""
    roles: Mapping[str, ModelLike | Sequence[ModelLike]] | Sequence[str] | None
    """Other models for some roles, by the role's name."""
    model_settings: Mapping[str, Any] | None
    """pydantic-ai's settings for every role, such as `temperature`."""
    base_url: str | None
    """The address of a Chat Completions server, for `openai:NAME`."""
    api_key_env: str | None
    """The name of the variable that holds that server's key."""
    max_calls: int | None
    """The most model calls that the run may make."""
    max_tokens: int | None
    """The most tokens that the run may use, in and out."""
    max_cost: float | str | None
    """The most that the run may cost, in US dollars."""
    max_time: float | str | None
    """The longest that the run may take: seconds, or a time such as `15m`."""
    warn_at: float | str | None
    """The share of a limit at which the budget warns."""
    timeout: float | str | None
    """The longest that one request, answer or score may take."""
    jobs: int | None
    """How many cases or calls run at once."""
    seed: int | None
    """Fixes the order of cases and the models' sampling."""
    resume: str | None
    """The id of a run to continue, or `last`."""
    on_event: Handler | None
    """A function that gets each event of the run."""
    otel: bool | None
    """Whether to export OpenTelemetry spans."""
    redact: str | Callable[[str], str] | None
    """A function that runs on text before it is stored or studied. By default it is the playbook's."""


class SandboxOptions(RunOptions, total=False):
    """The options of a function that may run model-written code."""

    sandbox: str | None
    """`bubblewrap`, `none`, or a command prefix."""
    mount: Sequence[str]
    """More paths that the sandbox may read."""
    env: Sequence[str]
    """The names of more environment variables that the sandbox gets."""


class TableOptions(RunOptions, total=False):
    """The options of a function that reads a table of cases or labels, and works through it."""

    input: str | Sequence[str] | None
    """The column that holds the input. Several columns make an object."""
    expected: str | None
    """The column that holds the expected answer."""
    group: str | None
    """A column whose equal values keep cases in one split."""
    sheet: str | None
    """The sheet of an xlsx file."""
    reuse: bool
    """Whether to reuse earlier runs' answers where nothing changed."""
    cluster: str | None
    """The address of a Dask scheduler, whose workers then run the cases."""


class CaseOptions(SandboxOptions, TableOptions, total=False):
    """The options of a function that runs an agent on cases."""


def async_twin(
    function: Callable[Arguments, Result], command: str, run: Callable[[Config], Awaitable[Result]]
) -> Callable[Arguments, Coroutine[Any, Any, Result]]:
    """Return the async form of a public function. It has the same arguments, and a name with an `a`."""

    @wraps(function)
    async def twin(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        bound = signature(function).bind(*arguments, **keywords)
        bound.apply_defaults()
        return await run(Config.from_keywords(command, bound.arguments))

    twin.__name__ = twin.__qualname__ = f"a{function.__name__}"
    return twin
