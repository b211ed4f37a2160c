"""A user's `py:` or `cmd:` agent with a change, which runs in the sandbox and calls the run's model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import urlsplit

from hardwon.agents.agent import MOST_CALLS, NO_COLUMNS, AgentFailed, Columns, Reply, edited_instructions
from hardwon.agents.gateway.gateway import Gateway
from hardwon.agents.returned import StreamedReply, TypedReply
from hardwon.agents.sandboxed.project import AgentProject
from hardwon.core.data import Input, as_text, digest
from hardwon.core.images import images_in
from hardwon.core.masking import mask
from hardwon.core.text import clip, one_line
from hardwon.playbook.guidance import Guidance
from hardwon.run import Run
from hardwon.sandbox.change import Change

RULES = (
    "The agent's code runs in a sandbox, with no network, no key and only the packages that are installed "
    "already. It reaches one model, whatever name it asks for, through the addresses in OPENAI_BASE_URL and "
    "ANTHROPIC_BASE_URL, which the openai and anthropic SDKs read by themselves. It can use Chat "
    "Completions, Responses and Messages, with function tools, JSON schemas, temperature, stop sequences and "
    "several samples. There are no embeddings, log probabilities or hosted tools. A case may make up to "
    f"{MOST_CALLS} calls, and every token counts towards the design's cost. The code cannot read the cases, "
    "the expected answers or the scorer."
)
"""What a model that changes such an agent has to know."""

_USUAL_PORT = 11434
"""Ollama's, which is the one local server that a model's spec need not give an address for."""


@dataclass(frozen=True)
class SandboxedAgent:
    """The `Agent` that is one version of a user's program. It runs only while its project is open."""

    project: AgentProject
    change: Change = field(default_factory=Change)
    """How its files differ from the project's."""
    instructions: str = ""
    role: str = "agent"
    calls = 1
    """A guess, since only running the code shows how many it makes."""

    @property
    def roles(self) -> Sequence[str]:
        return [self.role]

    @property
    def version(self) -> str:
        return digest(self.project.spec, self.change.id)

    def describe(self) -> list[str]:
        project = self.project
        lines = [f"Agent: {mask(project.spec)}, in the sandbox. All its model calls go to the agent's model."]
        if project.sandbox.kind == "none":
            lines = [
                f"Agent: {mask(project.spec)}, in a copy of the project. With --sandbox none, changed code "
                "can read your files, the cases among them, and can use the network."
            ]
        if project.withheld:
            lines.append(f"Left out of its copy of the project: {clip(', '.join(project.withheld), 400)}.")
        if shared := clip(", ".join(project.shared_with_scorer), 400):
            lines.append(
                f"Warning: the agent and the scorer both use {shared}, so changed code can read any "
                "answers there."
            )
        return lines

    def with_role_prefix(self, prefix: str) -> "SandboxedAgent":
        return replace(self, role=prefix + self.role)

    def identity(self, run: Run) -> None:
        """Return None, since its answers also depend on the installed packages. No other run reuses them."""

    async def answer(
        self, run: Run, input: Input, guidance: Guidance, columns: Columns = NO_COLUMNS
    ) -> Reply:
        model = run.models[self.role]
        edit = edited_instructions(guidance, self.instructions, columns)
        case = self.instructions, input, guidance, edit
        gateway = Gateway(model, partial(_gives_url, input, guidance))
        keys = list(filter(None, [model.spec.api_key_env]))
        start = partial(self.project.start, self.change, _port_of(model.spec.base_url), keys)
        try:
            async with self.project.processes(run.config.jobs).lend(self.version, start) as process:
                outcome = await process.answer(case, gateway, run.config.timeout)
            guidance.stages_asked[:] = outcome.stages
            if outcome.error is not None:
                cut_off = any("cut_off" in step for step in gateway.steps)
                raise AgentFailed(one_line(mask(outcome.error), 1000) or "It failed.", cut_off=cut_off)
        except AgentFailed as failure:
            failure.steps = gateway.steps
            raise
        # The agent's own steps are wrapped, so that none can pass for the gateway's count of its cost.
        steps = [*gateway.steps, *({"step": step} for step in outcome.steps)]
        if outcome.pieces is not None:
            return StreamedReply(outcome.output, steps, pieces=outcome.pieces)
        return TypedReply(outcome.output, steps, returned=outcome.output, forms=outcome.forms)


def _gives_url(input: Input, guidance: Guidance, url: str) -> bool:
    """Whether the case or one of its worked examples holds this URL."""
    given = [input, *(example.input for example in guidance.examples)]
    return url in images_in(given) or url in as_text(given)


def _port_of(base_url: str | None) -> int:
    """Return the port of the model's own local server, which the agent's code may well spell out."""
    address = urlsplit(base_url or "")
    port = address.port if address.hostname in ("localhost", "127.0.0.1") else None
    return port if port and port >= 1024 else _USUAL_PORT
