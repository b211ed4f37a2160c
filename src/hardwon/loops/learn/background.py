"""What the teacher is told about the user's own agent and scorer, beyond the instructions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from hardwon.agents.outside import OutsideAgent
from hardwon.agents.python import PythonAgent, docstring_of
from hardwon.core.chat import Tool, tools_of
from hardwon.core.data import Json, as_text
from hardwon.core.episode import Episode
from hardwon.evaluation.scorers import CommandScorer, PythonScorer
from hardwon.loops.learn.strategy import Training
from hardwon.user_code import import_object

_LOWEST_LIMIT = 4000


@dataclass(frozen=True)
class Background:
    """What a role's prompt says about the agent and the scorer. Whatever is empty is left out."""

    agent: str = ""
    """How the agent's author describes it."""
    tools: Sequence[Json] = ()
    """The definitions of the tools that it can call."""
    own_scorer: bool = False
    """Whether the user's own code scores the answers."""
    scorer: str = ""
    """How the author of that code describes it."""
    limit: int = 0
    """The characters that each of these may take."""


def background_for(training: Training, role: str, failures: Sequence[Episode]) -> Background:
    """Return the background of a batch. It shares the limit of the instructions. A weak role gets none."""
    if not training.has_an_agent or not training.run.models[role].profile.strong:
        return Background()
    agent, scorer = training.evaluator.agent, training.evaluator.scorer
    description, rule, tools = "", "", list[Tool]()
    if isinstance(agent, OutsideAgent) and isinstance(agent.program, PythonAgent):
        description, tools = agent.program.description, list(agent.program.tools)
    if isinstance(scorer, PythonScorer):
        rule = docstring_of(import_object(scorer.spec) if isinstance(scorer.spec, str) else scorer.spec)
    tools += [tool for failure in failures for tool in tools_of(training.case_of(failure).extra)]
    distinct = list({repr(tool): asdict(tool) for tool in tools}.values())
    parts = [as_text(part) for part in (description, distinct, rule) if part]
    limit = max(training.prompt_limits(role).instructions - len(training.instructions), _LOWEST_LIMIT)
    if sum(map(len, parts)) > limit:
        limit //= len(parts)
        training.note_once(
            "The descriptions of the agent, its tools and the scorer are shortened to fit the teacher's "
            "context (`context_tokens`)."
        )
    return Background(description, distinct, isinstance(scorer, PythonScorer | CommandScorer), rule, limit)
