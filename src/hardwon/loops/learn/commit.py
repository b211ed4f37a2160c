"""The end of a `learn` run: its candidate goes live, waits or is rejected, and the user is told what next."""

import difflib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Literal

from hardwon.config import Config
from hardwon.core.errors import BudgetExhausted
from hardwon.core.gate import Gain
from hardwon.core.text import count
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.comparison import Comparison, advice_when_undecided
from hardwon.loops.learn.guards import HARMFUL
from hardwon.loops.learn.result import CandidateScore, LearnReport
from hardwon.loops.learn.strategy import LARGEST_EXAMPLE, Training
from hardwon.playbook import LASTING, Delta, Draft, Evidence, Lesson, Playbook, WaitingDraft, answerer
from hardwon.runs.events import Caution

DraftStatus = Literal["live", "rejected", "empty", "undecided", "held back", "overtaken"]
"""`held back` is --no-commit. `overtaken` means that the playbook changed while the draft was tested."""


@dataclass(frozen=True)
class Outcome:
    """What a run has learned."""

    candidate: Candidate
    comparison: Comparison = field(default_factory=Comparison)
    """The candidate against the current playbook, on every test case or on none."""
    untested: Candidate | None = None
    """Under `--online`, the candidate with the last window's deltas too."""
    stopped: BudgetExhausted | None = None
    """What ended the run early."""
    standings: Sequence[CandidateScore] = ()
    """How the candidates did on validation."""
    studied: Sequence[str] = ()
    """Under `--from`, the keys of the insights and episodes that need not be read again."""
    held_back: bool = False
    """Whether the candidate has to wait for a person, even if the gate finds it better."""


def commit(training: Training, outcome: Outcome, splits: dict[str, int]) -> LearnReport:
    """Put the candidate through the gate, and store it and the result in one transaction."""
    run, draft = training.run, outcome.candidate.draft
    comparison = outcome.comparison.counting_earlier_uses(run)
    gain = comparison.gain()
    if outcome.stopped:
        training.count_calls(run.usage.calls)
    else:
        training.enter(training.phase)
    for delta in draft.deltas.values() if gain.verdict == "worse" else ():
        training.guards.bar(delta, HARMFUL)
    test = comparison.held_out(run)
    edit = next((delta for delta in draft.deltas.values() if delta.after.replaces), None)
    if draft and (beyond := draft.over_budget()):
        lessons = count(beyond, "written lesson")
        run.emit(Caution(f"{lessons} more than a prompt holds. Each input gets those that match it best."))
    with run.database.writing():  # So that nothing moves between the check of the status and the commit.
        status = _status(training, outcome, gain)
        _store(training, outcome, gain, status)
        report = LearnReport(
            run=run.id,
            verdict=gain.verdict,
            test=test,
            committed=status == "live",
            added=_lesson_ids(draft, "add"),
            edited=_lesson_ids(draft, "edit"),
            removed=_lesson_ids(draft, "remove"),
            usage=run.usage,
            calls=training.calls,
            splits=splits,
            scorer=run.setup.get("score") or "",
            rejected=len(training.guards.rejections),
            skipped=training.skipped,
            reused=run.journal.reused,
            stopped=f"{outcome.stopped} It cut the {training.phase} short." if outcome.stopped else None,
            next="",
            candidates=list(outcome.standings),
            instructions=edit.after.tactic if edit else None,
            instructions_diff=_diff(training, edit) if edit else None,
            refused=run.refusals.cases,
            judge=run.judge,
        )
        report = replace(
            report, next=_blame_masking(report, status, training) or _advice(training, report, status)
        )
        run.finish(asdict(report), status="out of budget" if outcome.stopped else "done")
    return report


def _lesson_ids(draft: Draft, op: str) -> list[str]:
    return [id for id in draft.ids(op) if draft.deltas[id].after.replaces is None]


def _diff(training: Training, edit: Delta) -> str:
    old = edit.before.tactic if edit.before else training.instructions
    return "\n".join(
        difflib.unified_diff(old.splitlines(), edit.after.tactic.splitlines(), "before", "after", lineterm="")
    )


def _status(training: Training, outcome: Outcome, gain: Gain) -> DraftStatus:
    run, draft = training.run, outcome.candidate.draft
    if gain.verdict == "worse":
        return "rejected"
    if not draft:
        return "undecided" if outcome.untested and outcome.untested.changed else "empty"
    if gain.verdict == "undecided":
        return "undecided"
    moved = run.playbook.live_version != draft.base.version
    if moved or any(_decided_by_a_person(run.playbook, id) for id in draft.ids("add")):
        return "overtaken"
    return "live" if may_commit(run.config) and not outcome.held_back else "held back"


def may_commit(config: Config) -> bool:
    """Return whether a better draft may go live. A resumed run is no bolder than its first try."""
    return bool(config.commit and config.earlier("commit", True))


def _store(training: Training, outcome: Outcome, gain: Gain, status: DraftStatus) -> None:
    run, playbook, history = training.run, training.run.playbook, training.history
    # What was studied under --from before a stop stands, so it replaces the draft that it was built on.
    complete = not outcome.stopped or training.from_records
    # A draft that passed the gate gives way only to one that goes live.
    passed_before = any(
        draft.passed for draft in history.waiting_drafts() if draft.run == training.carried_from
    )
    replaces_carried = complete and (status == "live" or not passed_before)
    in_use = playbook.live_edit() or any(lesson.live for lesson in playbook.lessons())
    first_setup = history.setup().keys() <= set(LASTING) or not in_use
    if status == "live" or (first_setup and not training.from_records):
        history.save_setup(run.setup)
    if status == "live":
        proven = [delta.with_status("proven").after for delta in outcome.candidate.draft.deltas.values()]
        playbook.commit([*_outdated_edits(training, outcome), *proven], "learn: passed the gate", run.id)
        figures = gain.n, gain.after - gain.before, gain.low, gain.high, gain.verdict
        evidence = Evidence(
            run.id, answerer(run.setup), "draft", *figures, unchecked_judge=run.has_unchecked_judge
        )
        for lesson in proven:
            history.save_evidence(lesson, evidence)
    waiting = [] if status == "rejected" else _left_to_wait(playbook, outcome, status)
    given_up = _given_up(training, waiting, replaces_carried) if complete else []
    proposed = [delta.after for delta in waiting if delta.op == "add"]
    playbook.commit([*proposed, *given_up], "learn: proposals", run.id)
    base = playbook.live_version if status == "live" else outcome.candidate.draft.base.version
    setup = run.setup
    if training.from_records:  # Such a draft belongs to no agent.
        setup = {"tested_with": setup} if "score" in setup else {}
    history.save_waiting_draft(
        WaitingDraft(run.id, base, status in ("held back", "overtaken"), setup, tuple(waiting))
    )
    if training.carried_from and replaces_carried:
        history.delete_waiting_draft(training.carried_from)
    history.save_rejections(training.guards.rejections)
    history.save_reviews(training.reviews)
    history.save_case_uses("study", outcome.studied)


def _outdated_edits(training: Training, outcome: Outcome) -> list[Lesson]:
    """Return, retired, any live edit of other instructions than this run's, which replace it."""
    draft = outcome.candidate.draft
    own = draft.edited_instructions(training.instructions)
    others = [draft.base.lessons[id] for id in draft.base.edits if not own or id != own.id]
    return [replace(edit, status="retired") for edit in others if "instructions" in training.run.setup]


def _decided_by_a_person(playbook: Playbook, lesson_id: str) -> bool:
    stored = playbook.find(lesson_id)
    return stored is not None and stored.status != "proposed"


def _left_to_wait(playbook: Playbook, outcome: Outcome, status: DraftStatus) -> list[Delta]:
    latest = (outcome.untested or outcome.candidate).draft.deltas.values()
    if status != "live":
        return [
            delta for delta in latest if delta.op != "add" or not _decided_by_a_person(playbook, delta.id)
        ]
    tested = outcome.candidate.draft.deltas
    return [Delta(playbook.find(delta.id), delta.after) for delta in latest if delta != tested.get(delta.id)]


def _given_up(training: Training, waiting: list[Delta], replaces_carried: bool) -> list[Lesson]:
    """Return, retired, the proposals that this run stored or took over and no longer wants."""
    carried = {delta.id for delta in training.carried if replaces_carried}
    kept = {delta.id for delta in waiting}
    return [
        replace(lesson, status="retired")
        for lesson in [*training.run.playbook.lessons(), *training.run.playbook.instruction_edits()]
        if lesson.status == "proposed"
        and lesson.id not in kept
        and (lesson.id in carried or lesson.provenance.get("run") == training.run.id)
    ]


def _advice(training: Training, report: LearnReport, status: DraftStatus) -> str:
    """Say what to do next."""
    recorded = training.from_records
    accept = f"`hardwon playbook accept --run {report.run}`"
    if report.stopped:
        return f"Nothing was tested. Raise the limit and run the same command with --resume {report.run}."
    match status:
        case "empty" if recorded and not report.skipped:
            return "There was nothing new to study, or all of it was turned down, so no lesson is proposed."
        case "undecided" if recorded and report.test is None:
            return "No agent sees these lessons yet. Go through them with `hardwon playbook review`."
        case "live" if report.instructions is not None:
            return (
                "The edited instructions are live, and your file is unchanged. A program gets them as "
                "playbook.recall(text).instructions, and `hardwon playbook export --format prompt` prints "
                "them with the lessons. Try `hardwon ask TEXT`."
            )
        case "live":
            return "The lessons are live. Try `hardwon ask TEXT`, or read them with `hardwon playbook list`."
        case "rejected":
            return "The draft was thrown away and will not be proposed again. Your agent is unchanged."
        case "held back":
            return f"The draft waits, because of --no-commit. Make it live with {accept}."
        case "overtaken":
            return (
                "The playbook changed during the run, so the draft waits. Run `learn` again to test it on "
                f"the new version, or take it on your own word with {accept}."
            )
        case "empty":
            return _nothing_to_test(training, report)
    advice = advice_when_undecided(report.test, "a stronger --teacher")
    return f"The draft waits. {advice} Or take it on your own word with {accept}."


def _blame_masking(report: LearnReport, status: DraftStatus, training: Training) -> str | None:
    """Return the advice for a run that gained nothing while masking hid what it had to teach."""
    masked, test = training.guards.masked, report.test
    gained_nothing = status in ("empty", "rejected") or (test is not None and test.after <= test.before)
    if report.stopped or not masked or not gained_nothing:
        return None
    return (
        f"Nothing was gained, and masking may be why: it hid part of the {' and '.join(masked)}, as in "
        f"`{next(iter(masked.values()))}`. No lesson can teach what looks like a secret. Write a name or a "
        "placeholder in its place, such as $API_KEY, and run it again."
    )


def _nothing_to_test(training: Training, report: LearnReport) -> str:
    if not report.splits["train"]:
        return "There was no training case to learn from. Add cases, or mark some as train."
    if not report.calls["training"] and report.rejected:
        return (
            "Each of these examples has done harm before, or was removed. Add cases, or try other settings."
        )
    if report.skipped:
        return (
            "The learning roles gave replies that could not be used. Give a stronger one with --teacher, "
            "or do without them with --examples only."
        )
    if report.refused and not training.failures:
        return (
            "The provider refused the cases that could have taught something. Try another model or --teacher."
        )
    scores = training.scores
    if scores and min(scores) >= 1:
        cases = count(len(scores), "training case")
        return f"The agent already passes all {cases}. Add cases that it gets wrong."
    standing = f"The agent scores {fmean(scores):.0%} on the training cases. " if scores else ""
    return f"{standing}{_why_nothing_stayed(training, report)} See `hardwon runs show {report.run}`."


def _why_nothing_stayed(training: Training, report: LearnReport) -> str:
    reasons = [rejection.reason for rejection in training.guards.rejections]
    if len(report.candidates) > 1:
        why = "No candidate gained on the validation cases."
    elif reasons:
        why = f"Every lesson was turned down, most often because {max(reasons, key=reasons.count)}."
    else:
        why = "No lesson was proposed." if training.scores else "No case gave a worked example."
    too_long = f" Cases of more than {LARGEST_EXAMPLE} tokens give no worked example."
    return why + too_long * bool(training.oversized_examples)
