"""What every agent does, and the simplest one: a model with instructions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Protocol, TypeAlias

from hardwon.core.chat import example_turns, system_texts, tools_of, turns_of
from hardwon.core.data import Input, Json, as_text, digest
from hardwon.core.images import images_in
from hardwon.core.templates import filled
from hardwon.core.usage import Usage
from hardwon.models.messages import Prompt
from hardwon.models.model import Sampling
from hardwon.playbook.guidance import Guidance, tactics_of
from hardwon.run import Run
from hardwon.user_code import code_identity

Columns: TypeAlias = Mapping[str, Json]
"""A case's values by column, without the expected answer. They fill placeholders, and may define tools."""
NO_COLUMNS: Columns = MappingProxyType({})

MOST_CALLS = 500
"""How many model calls a design may make for one case, so that it cannot take a search's whole budget."""


@dataclass(frozen=True)
class Reply:
    """What an agent may return in place of a bare output, to tell Hardwon what it did and spent."""

    output: Json
    """The answer: text, or any JSON data."""
    steps: Json = ()
    """A list of what the agent did on the way, as text or JSON data. The learning roles read it."""
    usage: Usage | dict[str, float] | None = None
    """What the agent spent, which then counts against the run's budget."""


class AgentFailed(Exception):
    """The agent's own crash, timeout or cut-off reply. Unlike a fault, it scores 0."""

    def __init__(self, message: str, *, cut_off: bool = False, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.cut_off = cut_off
        """Whether the cause is a model's reply that was not whole."""
        self.usage = usage
        self.steps: Json = ()
        """What the agent did before it failed."""


class Agent(Protocol):
    """Answers an input with guidance. It holds nothing of a run, so it can be sent to another machine."""

    @property
    def instructions(self) -> str:
        """The user's description of its job."""

    @property
    def role(self) -> str:
        """The role under which its own spending is counted."""

    @property
    def roles(self) -> Sequence[str]:
        """The roles whose models it calls."""

    @property
    def calls(self) -> int:
        """The most model calls that one answer takes."""

    @property
    def version(self) -> Json:
        """What has to stay the same for a run with this agent to resume."""

    def describe(self) -> list[str]:
        """Return its lines in a run's plan."""

    def with_role_prefix(self, prefix: str) -> "Agent":
        """Return a copy whose roles start with `prefix`, so that it has other models and its own bill."""

    def identity(self, run: Run) -> str | None:
        """Return a hash of all that decides its answers, or None where that cannot be known."""

    async def answer(
        self, run: Run, input: Input, guidance: Guidance, columns: Columns = NO_COLUMNS
    ) -> Reply:
        """Answer one input. Raise `AgentFailed` for its own failure, and `Fault` for a provider's."""


@dataclass(frozen=True)
class ModelAgent:
    """The agent that is just a model with instructions."""

    instructions: str
    role: str = "agent"
    calls = 1
    version = code_identity(None)

    @property
    def roles(self) -> Sequence[str]:
        return [self.role]

    def describe(self) -> list[str]:
        return []

    def with_role_prefix(self, prefix: str) -> "ModelAgent":
        return replace(self, role=prefix + self.role)

    def identity(self, run: Run) -> str | None:
        spec = run.models[self.role].spec
        return digest(spec.identity, self.instructions, run.config.seed) if spec.repeatable else None

    async def answer(
        self, run: Run, input: Input, guidance: Guidance, columns: Columns = NO_COLUMNS
    ) -> Reply:
        instructions = filled(guidance.instructions or self.instructions, columns)
        sample = await run.models[self.role].sample(
            prompt_for(instructions, input, guidance, columns), Sampling()
        )
        if sample.problem:
            raise AgentFailed(f"The reply was not used: {sample.problem}.", cut_off=True)
        return Reply(sample.answer)


def edited_instructions(guidance: Guidance, own: str, columns: Columns) -> str:
    """Return the guidance's instructions, filled in, if they differ from the agent's `own`, or else ""."""
    return "" if guidance.instructions == own else filled(guidance.instructions or "", columns)


def with_lessons(input: Input, guidance: Guidance, instructions: str = "") -> str:
    """Return the instructions, the lessons and the input as one text, for an agent that takes no more."""
    return "\n\n".join([*filter(None, [instructions, str(guidance)]), as_text(input)])


def prompt_for(instructions: str, input: Input, guidance: Guidance, columns: Columns = NO_COLUMNS) -> Prompt:
    """Return the instructions and general lessons, then this input's lessons and examples, and the input.

    The prompt has the tools that `columns` define, and those of their images that the instructions name.
    """
    tools = tools_of(columns)
    examples = example_turns(
        ((shown.input, shown.output) for shown in guidance.examples), has_tools=bool(tools)
    )
    prompt = Prompt(
        stable="\n\n".join(filter(None, [instructions, tactics_of(guidance.general)])),
        varying="\n\n".join(filter(None, [*system_texts(input), tactics_of(guidance.specific)])),
        turns=(*examples, *turns_of(input)),
        tools=tools,
    )
    return prompt.showing(images_in(dict(columns)))
