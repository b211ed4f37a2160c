"""`graph:FILE`: the agent that a design describes."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from hardwon.agents.agent import MOST_CALLS, NO_COLUMNS, AgentFailed, Columns, Reply, prompt_for
from hardwon.agents.graph import schema, text_nodes
from hardwon.agents.graph.compiler import CompiledGraph
from hardwon.agents.graph.flow import Flow, Values
from hardwon.agents.graph.nodes import CompiledNode, PythonNode
from hardwon.agents.graph.python_nodes import Question, run_python_node
from hardwon.agents.graph.text_nodes import fill_template, format_value
from hardwon.core.chat import tools_of
from hardwon.core.data import Input, Json, as_text, digest
from hardwon.core.errors import BudgetExhausted
from hardwon.core.images import images_in, without_images
from hardwon.core.lesson import Lesson
from hardwon.core.masking import mask
from hardwon.core.tasks import parallel_map
from hardwon.core.templates import filled
from hardwon.core.text import clip, count
from hardwon.models.messages import Prompt, Turn
from hardwon.models.model import Sample, Sampling
from hardwon.playbook.guidance import Guidance
from hardwon.run import Run
from hardwon.sandbox.sandbox import Sandbox

_MOST_FIRINGS = 20_000
_SAMPLING_TEMPERATURE = 0.7


@dataclass(frozen=True)
class GraphAgent:
    """The `Agent` that a design describes."""

    graph: CompiledGraph
    instructions: str
    sandbox: Sandbox | None
    """Where its Python nodes run, if it has any."""
    role_prefix: str = ""
    """What the run puts before the names of the graph's roles."""

    @property
    def role(self) -> str:
        return f"{self.role_prefix}agent"

    @property
    def roles(self) -> Sequence[str]:
        return [self.role_prefix + role for role in self.graph.roles]

    @property
    def calls(self) -> int:
        return self.graph.calls

    @property
    def version(self) -> str:
        return self.graph.design.id

    def describe(self) -> list[str]:
        return [f"Agent: the graph {self.graph.design.name}, up to {count(self.calls, 'call')} a case."]

    def with_role_prefix(self, prefix: str) -> "GraphAgent":
        return replace(self, role_prefix=prefix + self.role_prefix)

    def identity(self, run: Run) -> str | None:
        specs = [run.models[role].spec for role in self.roles]
        known = digest(self.version, [spec.identity for spec in specs], self.instructions, run.config.seed)
        return known if all(spec.repeatable for spec in specs) else None

    async def answer(
        self, run: Run, input: Input, guidance: Guidance, columns: Columns = NO_COLUMNS
    ) -> Reply:
        case = _Case(self, run, input, guidance, columns)
        flow = Flow(self.graph, case.fire)
        try:
            await flow.run(self.graph.scope)
            return Reply(self._output(flow.outputs), case.steps)
        except AgentFailed as failure:
            failure.steps = case.steps
            raise
        finally:
            if final := self.graph.answering_node(guidance.stages_asked):
                guidance.for_stage(final)  # The stage that was asked for last counts as the final one.

    def _output(self, outputs: Mapping[str, Values]) -> Json:
        """Return what reached the graphOut node, or an object if there are several."""
        exits = {
            node.id: node.config.port_name or node.id
            for node in self.graph.nodes.values()
            if node.type == "graphOut" and isinstance(node.config, schema.Boundary)
        }
        given = {port: outputs[node]["value"] for node, port in exits.items() if node in outputs}
        if not given:
            silent = ", ".join(name for name in self.graph.nodes if name not in outputs)
            raise AgentFailed(f"Nothing reached a graphOut. These nodes never fired: {silent}.")
        return given if len(set(exits.values())) > 1 else next(iter(given.values()))


class _Case:
    """What each kind of node does, and what the nodes remember while one case lasts."""

    def __init__(
        self, agent: GraphAgent, run: Run, input: Input, guidance: Guidance, columns: Columns
    ) -> None:
        self._agent, self._run, self._input = agent, run, input
        self._columns = columns
        self._images = list(images_in([input, dict(columns), *(shown.input for shown in guidance.examples)]))
        self._text = as_text(without_images(input))
        instructions = filled(guidance.instructions or agent.instructions, columns)
        shared = _only(guidance, lambda lesson: lesson.stage is None)
        self._own_ports = {"instructions": instructions, "lessons": str(shared)}
        taken = {getattr(node.config, "port_name", "") for node in agent.graph.nodes.values()}
        # What the graph does not route by itself goes to every call.
        self._instructions = "" if "instructions" in taken else instructions
        staged = _only(guidance, lambda lesson: lesson.stage is not None)
        self._guidance = staged if "lessons" in taken else guidance
        self._turns: defaultdict[str, list[Turn]] = defaultdict(list)
        self._entries: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        self._log: dict[tuple[tuple[int, ...], str], dict[str, Json]] = {}
        self._calls = 0
        calling = [node.id for node in agent.graph.nodes.values() if isinstance(node.config, schema.LlmCall)]
        self._answering = agent.graph.answering_node(calling)
        """The one node that is given the case's tools to call."""

    @property
    def steps(self) -> list[Json]:
        """What the nodes did, in the graph's order, whatever the order in which they finished."""
        nodes = self._agent.graph.nodes
        places = {name: place for place, name in enumerate(nodes)}
        ordered = sorted(self._log.items(), key=lambda item: (places[item[0][1]], item[0][0]))
        return [entry for (_, node), entry in ordered if not isinstance(nodes[node].config, schema.Boundary)]

    async def fire(self, node: CompiledNode, inputs: Values, steps: tuple[int, ...]) -> Values:
        if len(self._log) >= _MOST_FIRINGS:
            raise AgentFailed(f"Nodes fired more than {_MOST_FIRINGS:,} times for one case.")
        entry = self._log[steps, node.id] = {"node": node.id} | ({"step": list(steps)} if steps else {})
        try:
            outputs = await self._outputs(node, inputs, steps, entry)
        except AgentFailed as failure:
            raise AgentFailed(f"Node {node.id}: {failure}", cut_off=failure.cut_off) from failure
        entry["output"] = clip(mask(format_value(next(iter(outputs.values()), None))), 1500)
        return outputs

    async def _outputs(
        self, node: CompiledNode, inputs: Values, steps: tuple[int, ...], entry: Values
    ) -> Values:
        match config := node.config:
            case schema.Boundary():
                return inputs if node.type == "graphOut" else {"value": self._entering(config.port_name)}
            case schema.LlmCall():
                return await self._call(node, config, inputs, entry)
            case schema.TextParse():
                return text_nodes.parse(config, format_value(inputs["text"]))
            case schema.Vote():
                return text_nodes.vote(config, list(map(format_value, inputs["texts"])))
            case schema.HistoryLog():
                text = format_value(inputs.get("entry")).strip()
                self._entries[node.id] += [(steps[-1] if steps else 1, text)] if text else []
                return text_nodes.history(config, self._entries[node.id])
        assert isinstance(config, PythonNode)
        return await self._python(config, inputs, entry)

    def _entering(self, port: str) -> Json:
        if isinstance(self._input, dict) and port in self._input:
            return format_value(without_images(self._input[port]))
        return self._own_ports.get(port, self._text)

    async def _call(
        self, node: CompiledNode, config: schema.LlmCall, inputs: Values, entry: Values
    ) -> Values:
        values = {name: inputs.get(name) for name in node.inputs}
        text = fill_template(config.template, values).strip() or "\n\n".join(
            map(format_value, inputs.values())
        )
        prompt = self._prompt(
            node.id, fill_template(config.system_prompt, values), text, self._turns[node.id]
        )
        temperature = (
            _SAMPLING_TEMPERATURE * (config.n > 1) if config.temperature is None else config.temperature
        )
        sampling = Sampling(temperature, config.max_tokens, tuple(config.stop))
        samples = await self._samples(config.role, [prompt] * config.n, sampling, entry)
        if not (whole := [as_text(sample.answer) for sample in samples if not sample.problem]):
            raise AgentFailed(f"Its reply was not used: {samples[0].problem}.", cut_off=True)
        if config.mode == "conversation":
            self._turns[node.id] += [Turn("user", text), Turn("assistant", whole[0])]
        return {"response": whole[0], "responses": whole}

    async def _python(self, node: PythonNode, inputs: Values, entry: Values) -> Values:
        agent = self._agent

        async def ask(question: Question) -> list[str]:
            prompts = [self._prompt(entry["node"], question.system, text, []) for text in question.prompts]
            samples = await self._samples("agent", prompts, Sampling(question.temperature or 0.0), entry)
            if problem := next((sample.problem for sample in samples if sample.problem), None):
                raise AgentFailed(f"Its reply was not used: {problem}.", cut_off=True)
            return [sample.text for sample in samples]

        assert agent.sandbox is not None
        return await run_python_node(
            node, inputs, agent.graph.design.nodesets, ask, agent.sandbox, self._run.config.timeout
        )

    def _prompt(self, stage: str, system: str, text: str, earlier: Sequence[Turn]) -> Prompt:
        """Build the prompt of one call.

        Worked examples become earlier turns only if the call is asked the case's input and nothing else.
        """
        stable = "\n\n".join(filter(None, [self._instructions, system]))
        guidance = self._guidance.for_stage(stage)
        tools = tools_of(self._columns) if stage == self._answering else ()
        if text == self._text.strip() and not earlier:
            return replace(prompt_for(stable, self._input, guidance, self._columns), tools=tools)
        turns = (*earlier, Turn("user", text or "(nothing)"))
        return Prompt(stable, turns, str(guidance), tools).showing(self._images)

    async def _samples(
        self, role: str, prompts: Sequence[Prompt], sampling: Sampling, entry: Values
    ) -> list[Sample]:
        if (total := self._calls + len(prompts)) > MOST_CALLS:
            raise AgentFailed(f"The design asks for more than {MOST_CALLS} model calls for one case.")
        self._calls, model = total, self._run.models[self._agent.role_prefix + role]
        numbers = itertools.count(entry.get("calls", 0))
        draws = [(prompt, f"{entry['node']}/{entry.get('step')}/{next(numbers)}") for prompt in prompts]
        samples = await parallel_map(
            lambda draw: model.sample(draw[0], replace(sampling, draw=draw[1])),
            draws,
            len(draws),
            drain_on=BudgetExhausted,
        )
        entry["calls"] = next(numbers)
        entry["tokens"] = entry.get("tokens", 0) + sum(sample.tokens for sample in samples)
        return samples


def _only(guidance: Guidance, wanted: Callable[[Lesson], bool]) -> Guidance:
    general, specific = (tuple(filter(wanted, lessons)) for lessons in (guidance.general, guidance.specific))
    return replace(guidance, general=general, specific=specific)
