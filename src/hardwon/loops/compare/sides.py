"""The two sides of a comparison. Each is what `eval` would score, given that side's options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hardwon.agents.agent import Agent
from hardwon.agents.command import CommandAgent
from hardwon.agents.outside import OutsideAgent
from hardwon.cases.case import Case
from hardwon.config import Config, usable
from hardwon.core.data import Json
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.core.text import count, one_line
from hardwon.evaluation.coding.scorer import CheckScorer
from hardwon.evaluation.scorers import Scorer
from hardwon.evaluation.setup import Lessons, agent_spec, choose_agent, choose_lessons
from hardwon.evaluation.taught import have_taught
from hardwon.models.roles import Roles, given_roles
from hardwon.playbook import Playbook
from hardwon.run import open_playbook
from hardwon.user_code import stored_name


@dataclass(frozen=True)
class Side:
    """An agent with its lessons."""

    config: Config
    playbook: Playbook
    """The playbook that its options name, even if its lessons come from a snapshot."""
    agent: Agent
    lessons: Lessons

    @classmethod
    def of(cls, config: Config, playbook: Playbook) -> "Side":
        """Return the side that these options describe."""
        config, lessons = choose_lessons(config, playbook)
        return cls(config, playbook, choose_agent(config, playbook, config.given["cases"]), lessons)

    @property
    def origin(self) -> Playbook:
        """The playbook that its lessons were learned in. That of a snapshot may be empty here."""
        source = self.lessons.source
        return Playbook(self.playbook.database, source.name) if source.snapshot else source

    @property
    def inputs(self) -> dict[str, Json]:
        """What decides its answers besides its models, by label."""
        lessons = [self.lessons.source.name, self.lessons.version] if self.lessons.number else None
        return {"instructions": self.agent.instructions, "agent": self.agent.version, "lessons": lessons}

    def taught_by(self, cases: Sequence[Case]) -> list[bool]:
        """Return for each case whether this side's lessons may have come from it."""
        sources = {self.lessons.source, self.origin} if self.lessons.number else ()
        flags = [have_taught(self.config, source, cases) for source in sources]
        return [any(taught[place] for taught in flags) for place in range(len(cases))]

    def describe(self, roles: Roles) -> str:
        """Say in a few words what answers, and with which instructions and lessons."""
        agent, spec, source = self.agent, agent_spec(self.config), self.lessons.source
        parts = [] if spec in (None, "none") else [one_line(mask(stored_name(spec)), 80)]
        parts += dict.fromkeys(str(roles.specs[role]) for role in agent.roles)
        if agent.roles and agent.instructions:
            parts.append(f'instructions "{one_line(mask(agent.instructions), 50)}"')
        where = f"snapshot {source.snapshot.hash[:8]}" if source.snapshot else f"playbook {source.name}"
        number = self.lessons.number
        return ", ".join([*parts, f"{count(number, 'lesson')} of the {where}" if number else "no lessons"])


def read_changes(config: Config) -> dict[str, Any]:
    """Return what `--vs` changes. A resumed run remembers it."""
    remembered = config.remembered.get("vs", {}) if config.resumed else {}
    if not (changes := dict(config.vs) or {key: usable(value, key) for key, value in remembered.items()}):
        raise InputError(
            "Say how the other side differs, such as --vs model=SPEC or --vs instructions=@FILE."
        )
    return changes


def stored_changes(changes: Mapping[str, Any]) -> dict[str, Json]:
    """Return the changes as a run stores them."""
    return {
        key: value.name if isinstance(value, Playbook) else stored_name(value)
        for key, value in changes.items()
    }


def other_side(baseline: Side, changes: Mapping[str, Any]) -> Side:
    """Return the side whose options are the baseline's with the changes."""
    config, playbook, given = baseline.config, baseline.playbook, dict(changes)
    if "playbook" in changes or "snapshot" in changes:
        given = {"lessons": True, "snapshot": None} | given
    if "model" in changes:  # Otherwise --role agent=SPEC would undo the change.
        given["roles"] = given_roles(config) | {"agent": changes["model"]}
    if "instructions" in changes and "playbook" not in changes:  # They would set a remembered agent aside.
        given.setdefault("agent", agent_spec(config) or "none")
    config = config.with_given(**given)
    if "playbook" in changes:
        own, playbook = open_playbook(config.with_given(state=playbook.state, resume=None))
        config = replace(own, resumed=config.resumed) if own.remembered else config
    if config.resumed:
        config = replace(config, remembered=baseline.config.remembered.get("other", {}))
    return Side.of(config, playbook)


def require_effect(baseline: Side, other: Side, changes: Mapping[str, Any], scorer: Scorer) -> None:
    """Refuse a change that cannot reach the user's own agent, since both sides would be the same."""
    if not isinstance(agent := other.agent, OutsideAgent):
        return
    if "model" in changes:
        raise _no_effect("model")
    if "instructions" in changes and not isinstance(scorer, CheckScorer):
        if not _can_read_instructions(agent):
            raise _no_effect("instructions")
        # As in `learn`, giving instructions is the user's word that the agent reads them.
        if not baseline.agent.instructions:
            advice = "If it reads those that Hardwon passes, give the baseline's with --instructions. "
            raise _no_effect("instructions", advice)
    if changes.keys() & {"playbook", "snapshot"} and not agent.takes_guidance:
        raise InputError("Other lessons would change nothing, because the agent has no `guidance` parameter.")


def _can_read_instructions(agent: OutsideAgent) -> bool:
    """A function finds them in its guidance, and a command in a file. Any other agent keeps its own."""
    return isinstance(agent.program, CommandAgent) or (agent.parameters is not None and agent.takes_guidance)


def _no_effect(key: str, advice: str = "") -> InputError:
    return InputError(
        f"--vs {key} would change nothing, because your own agent chooses its {key} itself. {advice}Name "
        "another agent with --vs agent=SPEC, or add --vs agent=none to have the model answer."
    )
