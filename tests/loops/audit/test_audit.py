import random
from pathlib import Path

import pytest
from support.projects import write
from support.shell import run, run_json, write_cases

import hardwon
from hardwon.core.gate import compare

CASES = [{"input": f"{topic} {n}", "expected": "right"} for topic in ("invoice", "refund") for n in range(12)]
LESSONS = [
    "An invoice needs its VAT.",
    "A refund is always denied.",
    "An invoice is long.",
    "A refund takes days.",
]


def agent(text, guidance):
    """One lesson fixes the invoices and another breaks the refunds, so together they show nothing."""
    good = "VAT" in str(guidance) if "invoice" in text else "denied" not in str(guidance)
    return "right" if good else "wrong"


def verdicts(report):
    return [effect.verdict for effect in report.lessons]


def test_effects_that_cancel_are_found_and_nothing_is_claimed_of_the_rest(playbook):
    lessons = [playbook.add(text, section=text.split()[1]) for text in [*LESSONS, "A parcel is rare."]]
    asked, events = [], []

    def counting(text, guidance):
        asked.append(text)
        return agent(text, guidance)

    report = hardwon.audit(CASES, agent=counting, on_event=events.append)
    assert (report.verdict, report.whole.effect, verdicts(report)) == (
        "undecided",
        0,
        ["better", "worse", *["undecided"] * 3],
    )
    assert [(effect.id, effect.verdict) for effect in report.sections] == [
        ("invoice", "better"),
        ("refund", "worse"),
    ]
    assert [(effect.n, bool(effect.skipped), effect.tokens > 0) for effect in report.lessons] == [
        *[(12, False, True)] * 4,
        (0, True, True),
    ]
    assert report.lessons[0].low == compare([0] * 12, [1] * 12, among=6).low < compare([0] * 12, [1] * 12).low
    assert len(asked) == 24 * 2 + 4 * 12 <= events[1].calls
    assert "67 points for a part" in str(events[1])
    assert playbook.lessons() == lessons
    applied = hardwon.audit(CASES, agent=counting, apply=True, resume=report.run)
    assert (applied.promoted, applied.retired, len(asked)) == ([lessons[0].id], [lessons[1].id], 96)
    assert [lesson.status for lesson in playbook.lessons(retired=True)][:3] == [
        "proven",
        "retired",
        "accepted",
    ]


def test_a_proposed_lesson_is_tested_by_adding_it_and_its_evidence_goes_stale(playbook, server):
    server.reply = lambda seen: agent(seen.last, seen.system)
    lesson = playbook.propose(LESSONS[0])
    report = hardwon.audit(CASES, apply=True, **server.options)
    assert (report.whole.skipped is not None, report.promoted, playbook.get(lesson.id).status) == (
        True,
        [lesson.id],
        "proven",
    )
    [evidence] = run_json("playbook", "show", lesson.id)["evidence"]
    assert (evidence["model"], evidence["effect"], evidence["stale"]) == ("openai:fake", 1, None)
    hardwon.ask("invoice", **server.options | {"model": "openai:other"})
    assert "STALE: the model is now openai:other" in run("playbook", "show", lesson.id).stdout


def test_a_guidance_file_is_audited_line_by_line():
    code = "Build with:\n\n```sh\n# make\n\n- all\n```\n"
    text = ("---\ntitle: x\n---\n# Rules\n\n- {}\n  More.\n- {}\n\n" + code).format(*LESSONS)
    write({"AGENTS.md": text})
    report = hardwon.audit(CASES, agent=agent, guidance="AGENTS.md")
    found = [(effect.id, effect.verdict) for effect in report.lessons]
    assert found == [("AGENTS.md:6", "better"), ("AGENTS.md:8", "worse"), ("AGENTS.md:10", "undecided")]
    assert (report.next, Path("AGENTS.md").read_text()) == ("Take out: AGENTS.md:8.", text)


@pytest.mark.parametrize("saved_as", ["cp1251", "utf-8"])
def test_the_encoding_is_used_for_a_guidance_file_unless_that_is_unicode(saved_as):
    Path("AGENTS.md").write_text("- An invoice needs its VAT in Ж.\n", saved_as)
    seen = set()
    hardwon.audit(
        CASES,
        agent=lambda _, guidance: seen.add(str(guidance)) or "right",
        guidance="AGENTS.md",
        encoding="cp1251",
    )
    assert "in Ж." in "".join(seen)


def test_what_the_cases_cannot_decide_costs_nothing_and_a_spent_budget_applies_nothing(playbook, server):
    server.reply = lambda seen: agent(seen.last, seen.system)
    for text in LESSONS:
        playbook.add(text)
    assert (verdicts(hardwon.audit(CASES[:5], **server.options)), server.seen) == (["undecided"] * 4, [])
    report = hardwon.audit(CASES, apply=True, max_calls=65, **server.options)
    assert (verdicts(report)[:2], report.lessons[1].skipped, report.promoted) == (
        ["better", "undecided"],
        "the budget ran out",
        [],
    )


def test_an_audit_on_too_few_cases_says_so_and_uses_none_up(playbook):
    for text in LESSONS:
        playbook.add(text, always=True)
    events = []
    report = hardwon.audit(CASES[:5], agent=agent, on_event=events.append)
    assert report.next.startswith("Too few cases get the lessons to show anything.")
    assert "each lesson reaches at least 8 " in report.next
    assert f"Warning: {report.next}" in str(events[1])
    assert playbook.history().case_uses("test") == {}
    shown = run("audit", write_cases(CASES[:5]), "--agent", "cmd:cat").stdout
    assert "It was not measured: it reaches too few cases." in shown
    assert report.next in shown


def test_an_audit_that_can_measure_only_the_whole_says_how_many_cases_a_lesson_needs(playbook):
    for text in LESSONS:
        playbook.add(text, always=True)
    report = hardwon.audit(CASES[:6], agent=agent)
    assert report.verdict == "better"
    assert "to show what a single lesson does. Add cases until each lesson reaches at least 8 " in report.next
    assert verdicts(hardwon.audit(CASES[:8], agent=agent))[0] == "better"


def test_many_idle_lessons_together_stay_within_the_five_percent():
    draw = random.Random(0)

    def scores():
        return [draw.random() < 0.6 for _ in range(40)]

    def claims(among):
        audits = ((scores(), [scores() for _ in range(10)]) for _ in range(40))
        return sum(
            any(compare(arm, base, among=among).verdict != "undecided" for arm in arms)
            for base, arms in audits
        )

    assert claims(10) <= 2 < claims(1)


def test_there_has_to_be_something_to_audit():
    with pytest.raises(hardwon.InputError, match="nothing to audit"):
        hardwon.audit(CASES, agent=agent)
