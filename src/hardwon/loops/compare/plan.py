"""The plan of a comparison: its cases, and the models of both sides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hardwon.agents.agent import Agent
from hardwon.agents.outside import OutsideAgent
from hardwon.cases.case import Case
from hardwon.cases.layout import CaseFile
from hardwon.cases.splits import Used, related_groups
from hardwon.config import Config
from hardwon.core.data import digest
from hardwon.core.errors import InputError
from hardwon.core.gate import likely_gain
from hardwon.core.text import count
from hardwon.evaluation.coding.scorer import CheckScorer
from hardwon.evaluation.reading import with_reading
from hardwon.evaluation.scorers import Scorer
from hardwon.evaluation.setup import (
    calls_per_case,
    choose_cases,
    choose_scorer,
    lessons_tokens,
    load_cases,
    plan_evaluation,
)
from hardwon.evaluation.taught import learned_from
from hardwon.loops.compare.margin import cases_needed, fewest_cases_within, likely_cases_within
from hardwon.loops.compare.sides import Side, other_side, read_changes, require_effect, stored_changes
from hardwon.models.roles import Roles, require_base_url_used
from hardwon.playbook import Playbook
from hardwon.run import RunPlan
from hardwon.user_code import redact_spec

OTHER = "other "
"""The start of the other side's roles, which gives that side its own models and its own bill."""


@dataclass(frozen=True)
class Contest:
    """Two sides, and what they are compared on."""

    baseline: Side
    other: Side
    changes: Mapping[str, Any]
    scorer: Scorer
    cases: Sequence[Case]
    """The cases that taught neither side."""
    left_out: int
    margin: float | None
    notes: Sequence[str]
    """What the plan says about the cases."""
    file: CaseFile
    """All the cases that were read."""
    used: Used
    """How the baseline's playbook has used them."""

    @property
    def other_agent(self) -> Agent:
        """The other side's agent, in roles of its own."""
        return self.other.agent.with_role_prefix(OTHER)

    def describe(self, roles: Roles) -> tuple[str, str]:
        """Return a few words on the baseline, and on the other side."""
        return self.baseline.describe(roles), replace(self.other, agent=self.other_agent).describe(roles)

    def identities(self, roles: Roles) -> tuple[str, str]:
        """Return a hash of all that is known to decide the baseline's answers, and the other side's."""
        baseline, other = (
            digest(side.inputs, [roles.specs[role].identity for role in agent.roles])
            for side, agent in ((self.baseline, self.baseline.agent), (self.other, self.other_agent))
        )
        return baseline, other


def prepare(config: Config, playbook: Playbook) -> Contest:
    """Read the sides and the cases, and refuse what cannot be compared."""
    changes, given = read_changes(config), load_cases(config, config.given["cases"])
    baseline = Side.of(config, playbook)
    other = other_side(baseline, changes)
    used = learned_from(config, playbook, given)
    wanted, _, notes = choose_cases(config, given, used)
    flags = zip(given, baseline.taught_by(given), other.taught_by(given), strict=True)
    taught = {id(case) for case, *sides in flags if any(sides)}
    if not (cases := [case for case in wanted if id(case) not in taught]):
        raise InputError("Every case has taught one of the sides, so none can compare them. Add new cases.")
    scorer = choose_scorer(config, playbook, wanted)
    require_effect(baseline, other, changes, scorer)
    margin = config.margin or config.earlier("margin")
    return Contest(
        baseline, other, changes, scorer, cases, len(wanted) - len(cases), margin, notes, given, used
    )


def with_either_redaction(config: Config, contest: Contest) -> Config:
    """Return the run's options. If only the other side's playbook redacts, that holds for the whole run."""
    return config if redact_spec(config) else config.with_given(redact=redact_spec(contest.other.config))


def plan_comparison(config: Config, contest: Contest) -> RunPlan:
    """Return the baseline's plan, with the other side added. The scorer and the judge are the baseline's."""
    baseline, other, cases = contest.baseline, contest.other, contest.cases
    plan = plan_evaluation(config, baseline.agent, contest.scorer, cases, idle=other.agent.roles)
    plan = with_reading(plan, config, contest.file, contest.scorer, contest.used)
    other_plan = _plan_other_side(contest, plan.roles)
    specs = {OTHER + role: other_plan.roles.specs[role] for role in other.agent.roles}
    roles = replace(plan.roles, specs={**plan.roles.specs, **specs})
    require_base_url_used(config, roles)
    calls = sum(calls_per_case(side.agent, contest.scorer) for side in (baseline, other))
    calls *= len(cases) * config.repeats
    plan = plan.with_lessons(baseline.agent.roles, lessons_tokens(baseline.lessons.candidate, cases))
    other_plan = other_plan.with_lessons(other.agent.roles, lessons_tokens(other.lessons.candidate, cases))
    demands = {OTHER + role: other_plan.demands[role] for role in other.agent.roles}
    demands |= {role: replace(plan.demands[role], weight=2) for role in contest.scorer.roles}
    first, second = contest.describe(roles)
    times = f" {config.repeats} times" if config.repeats > 1 else ""
    left_out = f" It leaves out {contest.left_out:,} that taught a side." if contest.left_out else ""
    independent, margin = len(related_groups(cases)), contest.margin
    needed = margin and {"fewest": fewest_cases_within(margin), "likely": likely_cases_within(margin)}
    return plan.extended(
        *contest.notes,
        f"Baseline: {first}.",
        f"Other side: {second}.",
        f"Planned: both sides answer {count(len(cases), 'case')}{times}, in up to "
        f"{count(calls, 'model call')}.{left_out}",
        _what_can_be_shown(independent),
        *([cases_needed(margin)] if margin else []),
        *_warnings(contest, roles, independent),
        roles=roles,
        calls=calls,
        demands=demands,
        inputs={
            "the playbook": baseline.inputs["lessons"],
            **{f"the other side's {label}": value for label, value in other.inputs.items()},
            "--margin": margin,
        },
        setup={
            **plan.setup,
            "vs": stored_changes(contest.changes),
            "other": {**other_plan.setup, **other_plan.roles.setup},
        },
        options={"margin": margin},
        details={"n": len(cases), "left_out": contest.left_out, "cases_needed": needed},
    )


def _plan_other_side(contest: Contest, baseline: Roles) -> RunPlan:
    """Plan it as `eval` would, except that `--base-url` and `--api-key-env` stay with one server.

    That is the baseline's. If the baseline has none, a key goes to another model only with its address.
    """
    config, agent = contest.other.config, contest.other.agent
    plan = plan_evaluation(config, agent, contest.scorer, contest.cases, idle=contest.baseline.agent.roles)
    same_model = not contest.changes.keys() & {"model", "playbook"}
    if baseline.server == plan.roles.server if baseline.server else same_model or config.base_url:
        return plan
    config = config.with_given(base_url="", api_key_env="")
    return plan_evaluation(config, agent, contest.scorer, contest.cases, idle=contest.baseline.agent.roles)


def _what_can_be_shown(independent: int) -> str:
    if gain := likely_gain(independent):
        return f"They are likely to show a difference in pass rate of {gain * 100:.0f} points or more."
    return "They are too few to show any but the largest difference in pass rate."


def _warnings(contest: Contest, roles: Roles, independent: int) -> list[str]:
    warnings = []
    if contest.margin and independent < fewest_cases_within(contest.margin):
        cases = count(independent, "independent case")
        warnings.append(f"With {cases}, only a better side can be shown to be within the margin.")
    if len(set(contest.identities(roles))) == 1:
        warnings.append("The two sides are the same, so any difference is noise.")
    if contest.changes.keys() & {"playbook", "snapshot"} and not contest.other.lessons.number:
        warnings.append(f"The playbook {contest.other.lessons.source.name} has no live lesson.")
    is_own = isinstance(contest.other.agent, OutsideAgent) and not isinstance(contest.scorer, CheckScorer)
    if is_own and "instructions" in contest.changes:
        warnings.append(
            "The other instructions matter only if your agent reads guidance.instructions, or the file that "
            "$HARDWON_INSTRUCTIONS_FILE names."
        )
    for side in contest.baseline, contest.other:
        learned = any(lesson.provenance.get("run") for lesson in side.lessons.source.lessons())
        if side.lessons.source.snapshot and learned and not side.origin.history().case_uses("learning"):
            warnings.append(
                "A snapshot was learned elsewhere, so only its worked examples are known to have taught it. "
                "If it was learned from this file, add --split test."
            )
    return [f"Warning: {warning}" for warning in dict.fromkeys(warnings)]
