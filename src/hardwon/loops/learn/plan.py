"""What a `learn` run will do, said before it spends anything."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hardwon.cases.case import Case
from hardwon.cases.order import ordered_by
from hardwon.cases.splits import (
    Splits,
    Used,
    copies_note,
    equal_groups,
    fingerprints,
    related_groups,
    split_cases,
)
from hardwon.config import Config
from hardwon.core.data import as_text
from hardwon.core.gate import fewest_cases, likely_gain, smallest_gain, stricter_by
from hardwon.core.text import count, estimate_tokens
from hardwon.loops.learn.search import batch_size, windows
from hardwon.loops.learn.selection import FINALISTS, FIRST_ROUND
from hardwon.loops.learn.strategy import LEARNED_TOKENS, Strategy, shuffled
from hardwon.loops.learn.synthetic import MOST_CALLS, writes_examples
from hardwon.models.estimate import Demand
from hardwon.run import RunPlan, limits_of

_FEWEST_TO_SHARE = 12
_ANSWERS_IN_TRIALS = 3
"""About how many more answers the trials take for each training case, if all fail."""
_VARIANTS = 2
_ROLES_PROMPT = 1500
"""About how many tokens a learning role reads beside its batch."""
_SHUFFLED = (
    "Neighbouring cases have similar {}, so they are shuffled. If their order is time, add --in-order."
)


def choose_splits(config: Config, cases: Sequence[Case], taught: Used, *, trains: bool) -> Splits:
    """Split the cases. Under `--online`, `train` holds every case, and `test` those that the gate counts."""
    if config.online:
        return _online_splits(config, cases, taught)
    splits = split_cases(cases, taught, config.test_share)
    grouped = equal_groups if taught.resumes_old_run else related_groups
    related = grouped(splits.train) if trains and not splits.validation else []
    if len(related) < _FEWEST_TO_SHARE:
        return replace(splits, validation=shuffled(splits.validation, config))
    related.sort(key=lambda group: splits.train[group[0]].key)
    lent = {index for group in related[: len(related) // 4] for index in group}
    return replace(
        splits,
        train=[case for index, case in enumerate(splits.train) if index not in lent],
        validation=shuffled([splits.train[index] for index in lent], config),
        notes=[
            *splits.notes,
            f"No case is marked for validation, so {len(lent):,} training cases serve for it.",
        ],
    )


def sorted_by(config: Config, cases: Sequence[Case]) -> str | None:
    """Return what the cases are sorted by, if `--online` has to shuffle them for that reason.

    In a sorted file, each window teaches just what the next one asks, which looks like a gain.
    """
    keeps_order = config.in_order if config.resumed is None else not config.earlier("shuffled")
    return ordered_by(cases) if config.online and not keeps_order else None


def plan_learning(
    plan: RunPlan,
    config: Config,
    strategies: Sequence[Strategy],
    splits: Splits,
    calls_per_case: int,
    trend: str | None,
    use: int,
    *,
    role: str = "agent",
    before: Mapping[str, int] | None = None,
) -> RunPlan:
    """Add the gate's power, and each phase's calls if every training case fails and nothing is reused.

    `role` is that of the agent's model, and `before` has the answers of any phases before training.
    """
    answers = {**(before or {})} | _answers(config, strategies, splits, plan)
    batches = math.ceil(len(splits.train) / batch_size(config))
    batches += len(windows(splits.train, batch_size(config))) if config.online else 0
    roles = [
        name for strategy in strategies for name in strategy.roles if name != "reflector" or config.reflector
    ]
    calls = {phase: number * calls_per_case for phase, number in answers.items()}
    roles *= config.epochs * batches
    if writes_examples(config, {name: spec.profile for name, spec in plan.roles.specs.items()}):
        roles += ["generator"] * MOST_CALLS
    calls["training"] += len(roles)
    runs = sum(answers.values())
    independent = len(related_groups(splits.test))
    smallest, likely = (
        smallest_gain(independent, stricter_by(use)),
        likely_gain(independent, stricter_by(use)),
    )
    phases = ", ".join(f"{number:,} {phase}" for phase, number in calls.items())
    plan = plan_roles(plan, config, splits.train, roles, role)
    return plan.extended(
        f"Cases: {', '.join(f'{size:,} {name}' for name, size in splits.sizes.items())}.",
        *splits.notes,
        *([_SHUFFLED.format(trend)] if trend else []),
        f"Planned: up to about {count(sum(calls.values()), 'model call')} ({phases}).",
        *([_agent_runs(plan, config, runs, sum(calls.values()))] if role not in plan.roles.specs else []),
        _power(smallest, likely, use),
        calls=sum(calls.values()),
        details={
            "calls_by_phase": calls,
            "agent_runs": runs,
            "splits": splits.sizes,
            "smallest_gain": smallest,
            "likely_gain": likely,
        },
    )


def plan_roles(
    plan: RunPlan, config: Config, cases: Sequence[Case], calls: Sequence[str], learner: str = "agent"
) -> RunPlan:
    """Add what the cost is estimated from. `calls` names the role of each call that reads a batch."""
    texts = [as_text([case.input, case.expected]) for case in cases[: batch_size(config)]]
    prompt = _ROLES_PROMPT + 2 * sum(map(estimate_tokens, texts))
    learning = [role for role in plan.roles.specs if role not in plan.demands]
    plan = plan.with_lessons(plan.demands.keys() & {learner}, LEARNED_TOKENS)
    return plan.extended(demands={role: Demand(prompt, calls=calls.count(role)) for role in learning})


def _answers(config: Config, strategies: Sequence[Strategy], splits: Splits, plan: RunPlan) -> dict[str, int]:
    """Return about how often the agent runs in each phase."""
    test = len(splits.test) * (2 * config.repeats - config.online)
    if not any(strategy.needs_episodes for strategy in strategies):
        # The current playbook, the real examples, and those with the synthetic ones.
        return {
            "training": 0,
            "validation": 3 * len(splits.validation) * bool(config.synthetic),
            "test": test,
        }
    generator = plan.roles.specs.get("generator")
    trials = _ANSWERS_IN_TRIALS if generator and generator.profile.strong else 0
    parts = sum(strategy.needs_episodes or config.examples != "none" for strategy in strategies)
    entrants = parts + (parts + 1 if parts > 2 else parts - 1) + _VARIANTS * (config.examples != "none")
    first_round = min(len(splits.validation), FIRST_ROUND)
    validation = first_round * (1 + entrants) + (len(splits.validation) - first_round) * (
        1 + min(entrants, FINALISTS)
    )
    return {
        "training": config.epochs * len(splits.train) * (1 + trials),
        "validation": validation,
        "test": test,
    }


def _agent_runs(plan: RunPlan, config: Config, runs: int, calls: int) -> str:
    """The calls that an agent reports count against the limit, though no plan can know them."""
    how_often = f"The agent runs up to about {count(runs, 'time')}."
    if (limit := limits_of(config, plan).calls) is None:
        return how_often
    return (
        f"{how_often} Calls that it reports count against the limit of {limit:,}, so it may make about "
        f"{max(0, limit - calls) / max(1, runs):.1f} each time. --max-calls raises the limit."
    )


def _power(smallest: float | None, likely: float | None, use: int) -> str:
    if smallest is None:
        return (
            f"The gate needs {fewest_cases(stricter_by(use))} independent test cases to detect any gain, so "
            "the verdict will be undecided. About 100 cases in all is a good start."
        )
    found = f"; one of {likely * 100:.0f} is likely to be found" if likely else ""
    points = count(math.ceil(smallest * 100), "point")
    stricter = f" These cases have judged {count(use - 1, 'run')} before, so the gate is stricter." * (
        use > 1
    )
    return f"The smallest gain in pass rate that the test cases can detect is {points}{found}.{stricter}"


def _online_splits(config: Config, cases: Sequence[Case], taught: Used) -> Splits:
    """A case counts only if no related case stands in an earlier window."""
    window_of = [number for number, window in enumerate(windows(cases, batch_size(config))) for _ in window]
    groups = related_groups(cases)
    first = sorted(index for group in groups for index in group if window_of[index] == window_of[group[0]])
    unseen = taught.untaught([cases[index] for index in first])
    notes = [
        "Online, each case is a test case first and a training case afterwards.",
        *copies_note(cases, groups),
    ]
    if repeats := len(cases) - len(unseen):
        notes.append(
            f"The gate leaves out {count(repeats, 'case')} whose input, group or near-copy has taught before."
        )
    old_test = _old_online_test(config, cases, taught) if taught.resumes_old_run else None
    return Splits(list(cases), [], unseen, notes, old_test)


def _old_online_test(config: Config, cases: Sequence[Case], taught: Used) -> list[Case]:
    """Return the cases that release 0.1.0 would count. A run of it resumes only if they are the same."""
    seen, unseen = set(taught.taught), []
    for window in windows(cases, batch_size(config)):
        unseen += [case for case in window if seen.isdisjoint(fingerprints(case))]
        seen.update(fingerprint for case in window for fingerprint in fingerprints(case))
    return unseen
