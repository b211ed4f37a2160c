"""The playbook's screens and their forms, without a browser."""

import html
import re
from dataclasses import replace

import pytest
from support.browser import form_on
from support.judged import JUDGE, JudgedWorld, labels
from support.shell import run
from support.world import rule, tickets

import hardwon
from hardwon import Lesson, Playbook
from hardwon.core.lesson import instructions_hash


def send(served, path, action, **fields):
    """Load a page, and send its form whose address ends in `action`."""
    return form_on(served, served.get(path), action)(**fields)


def statuses(playbook):
    return [lesson.status for lesson in playbook.lessons(retired=True)]


def uses_of_the_test(playbook):
    return max(playbook.history().case_uses("test").values(), default=0)


def edit_of(playbook, text, status="proposed", id="Ledit"):
    playbook.history().save_setup({"instructions": "Be kind.\r\nBe brief."})
    edit = Lesson(id, text, "instructions", status, replaces=instructions_hash("Be kind.\r\nBe brief."))
    playbook.commit([edit], "learn")
    return edit


@pytest.mark.parametrize("path", ["", "/instructions", "/drafts", "/versions", "/observations"])
def test_an_empty_screen_says_what_to_run_and_stores_nothing(served, project, path):
    assert re.search(r'class="command">hardwon (learn|reflect)', served.get(f"/playbook{path}"))
    assert not list(project.iterdir())


def test_addresses_of_what_is_not_there_say_so(served, playbook):
    playbook.add("Be brief.")
    for path in (
        "lessons/Lnone",
        "lessons/Lnone/edit",
        "versions/0",
        "versions/2",
        "difference?old=5",
        "drafts/x",
    ):
        assert "Not found" in served.get(f"/playbook/{path}", expect=404)
    assert "whole number" in served.get("/playbook/versions/one", expect=400)


def test_long_lists_come_in_pages(served, playbook):
    playbook.commit([Lesson(f"L{n:04}", f"Rule {n}.", status="proven") for n in range(60)], "import")
    for path in ("/playbook?", "/playbook?q=rule&", "/playbook/versions/1?", "/playbook/difference?old=0&"):
        pages = [re.findall(r"Rule (\d+)\.", served.get(f"{path}page={page}")) for page in (1, 2)]
        assert pages == [list(map(str, range(50))), list(map(str, range(50, 60)))]
    past_the_end = served.get("/playbook?q=rule&page=9")
    assert re.findall(r"Rule (\d+)\.", past_the_end) == pages[1]


def test_a_lesson_shows_the_cases_that_taught_it_and_those_that_it_fixed(served, playbook, world):
    report = world.learn(strategies=["lessons"])
    lesson = next(lesson for lesson in playbook.lessons() if lesson.tactic == rule("login"))
    page = served.get(f"/playbook/lessons/{lesson.id}")
    trained = {case["input"] for case in tickets() if case["split"] == "train"}
    taught = set(re.findall(r"\w+ ticket \d+", page))
    assert taught <= trained
    assert {hardwon.Case(text).key for text in taught} == set(lesson.provenance["cases"])
    assert "for its whole draft, on 16 cases" in page
    fixed = re.findall(r"\w+ ticket \d+", served.get(f"/playbook/lessons/{lesson.id}?cases=fixed"))
    assert sorted(fixed) == sorted(case.input for case in report.test.fixes)
    assert "No case got worse" in served.get(f"/playbook/lessons/{lesson.id}?cases=broken")


def test_a_provenance_of_any_shape_is_shown(served, playbook):
    odd = {
        "run": ["x"],
        "cases": {"a": 1},
        "case": 7,
        "when": "a cue",
        "citations": [3, {"transcript": "t.jsonl"}],
    }
    playbook.commit([Lesson("Lodd", "Be brief.", provenance=odd)], "import")
    page = served.get("/playbook/lessons/Lodd")
    assert "a cue" in page
    assert "t.jsonl" in page


def test_a_decision_leads_to_the_next_proposal_and_can_be_undone(served, playbook):
    first, second = playbook.propose("One."), playbook.propose("Two.")
    answer = send(served, f"/playbook/lessons/{first.id}", "/accept")
    assert answer.headers["Location"] == f"/playbook/lessons/{second.id}"
    assert send(served, "/playbook?show=proposed", "/reject").headers["Location"] == "/playbook"
    assert statuses(playbook) == ["accepted", "retired"]
    assert [rejection.tactic for rejection in playbook.history().rejections()] == ["Two."]
    send(served, f"/playbook/lessons/{second.id}", "/accept")
    assert statuses(playbook) == ["accepted", "accepted"]


def test_an_edit_changes_what_was_typed_and_saving_the_same_changes_nothing(served, playbook):
    odd = Lesson("Lodd", "Print \x1b[0m\r\nlast.", "colours", "proven", always=True, stage="write")
    playbook.commit([odd], "learn")
    shown = {"tactic": "Print \\x1b[0m\r\nlast.", "section": "colours", "stage": "write"}
    send(served, "/playbook/lessons/Lodd/edit", "/edit", **shown, always="on")
    assert (playbook.version, playbook.get("Lodd")) == (1, odd)
    send(served, "/playbook/lessons/Lodd/edit", "/edit", **shown | {"stage": ""})
    assert playbook.get("Lodd") == replace(odd, status="accepted", always=False, stage=None)


def test_a_text_that_is_refused_stays_in_the_form(served, playbook):
    answer = send(served, "/playbook/new", "/new", tactic="<b>" * 2000, section="mine")
    assert (answer.status, playbook.version) == (400, 0)
    assert all(part in answer.text for part in ("at most 4,000", "&lt;b&gt;" * 2000, 'value="mine"'))
    assert form_on(served, answer.text, "/new")(tactic="Be brief.", section="mine").status == 303
    assert [(lesson.tactic, lesson.section) for lesson in playbook.lessons()] == [("Be brief.", "mine")]


@pytest.mark.parametrize(
    ("path", "action"),
    [
        ("/playbook/lessons/Lone", "/accept"),
        ("/playbook/lessons/Lone", "/reject"),
        ("/playbook?show=proposed", "/reject"),
        ("/playbook/lessons/Lone/edit", "/edit"),
        ("/playbook/versions/1", "/revert"),
    ],
)
def test_a_stale_page_changes_nothing(served, playbook, path, action):
    playbook.commit([Lesson("Lone", "As it was.")], "propose")
    form = form_on(served, served.get(path), action)
    newer = Playbook.open().edit("Lone", "As a colleague put it.")
    assert form(tactic="Mine.", since="1").status == 409
    assert (playbook.version, playbook.get("Lone")) == (2, newer)


def test_a_stale_edit_keeps_both_texts_and_can_then_be_saved(served, playbook):
    lesson = playbook.add("Old.")
    form = form_on(served, served.get(f"/playbook/lessons/{lesson.id}/edit"), "/edit")
    playbook.edit(lesson.id, "Theirs.")
    page = form(tactic="Mine.").text
    assert all(part in page for part in ("<del>Theirs.</del>", "Mine.</textarea>"))
    assert form_on(served, page, "/edit")(tactic="Mine.").status == 303
    assert playbook.get(lesson.id).tactic == "Mine."


def test_a_report_or_a_change_to_another_lesson_makes_no_page_stale(served, playbook):
    lesson = playbook.add("Old.")
    form = form_on(served, served.get(f"/playbook/lessons/{lesson.id}/edit"), "/edit")
    playbook.report(lesson.id, helped=True)
    playbook.add("Another.")
    assert form(tactic="New.").status == 303
    assert (playbook.get(lesson.id).tactic, playbook.get(lesson.id).helpful) == ("New.", 1)


def test_edited_instructions_are_compared_and_keep_their_line_ends(served, playbook):
    edit_of(playbook, "Be kind.\r\nBe exact.")
    assert "<ins>exact</ins>" in served.get("/playbook/instructions")
    send(served, "/playbook/lessons/Ledit/edit", "/edit", tactic="Be fair.\r\nBe exact.\r\n")
    assert playbook.recall("x").instructions == "Be fair.\r\nBe exact.\r\n"


def test_accepting_instructions_does_not_replace_an_edit_that_the_page_never_showed(served, playbook):
    edit_of(playbook, "Mine.")
    form = form_on(served, served.get("/playbook/lessons/Ledit"), "/accept")
    edit_of(playbook, "Theirs.", "accepted", "Lnewer")
    assert (form().status, playbook.recall("x").instructions) == (409, "Theirs.")


def test_versions_are_compared_and_reverted(served, playbook):
    lesson = playbook.add("Quote prices in dollars.")
    playbook.edit(lesson.id, "Quote prices in euros.")
    playbook.add("Be brief.")
    assert "<del>dollars</del>" in served.get("/playbook/versions/2")
    assert "<ins>dollars</ins>" in served.get("/playbook/difference?old=3&new=1")
    assert "has changed since" in html.unescape(send(served, "/playbook/versions/1", "/revert").text)
    send(served, "/playbook/versions/2", "/revert", since="1")
    assert [lesson.tactic for lesson in playbook.lessons()] == ["Quote prices in dollars."]


def test_forms_change_the_playbook_that_the_address_names(served, playbook):
    other = Playbook.open(name="other")
    lesson = other.propose("Be brief.")
    answer = send(served, f"/playbook/lessons/{lesson.id}?playbook=other", "/accept")
    assert (answer.headers["Location"], statuses(other)) == ("/playbook?playbook=other", ["accepted"])
    assert playbook.version == 0


def test_a_waiting_draft_is_accepted_whole(served, playbook, world):
    run = world.learn(strategies=["lessons"], commit=False).run
    assert f"/playbook/drafts/{run}" in served.get("/playbook/drafts")
    assert rule("login") in served.get(f"/playbook/drafts/{run}")
    send(served, f"/playbook/drafts/{run}", "/accept")
    assert set(statuses(playbook)) == {"accepted"}
    served.get(f"/playbook/drafts/{run}", expect=404)


def test_a_look_at_test_cases_is_one_more_use_of_them_only_if_a_change_follows(served, playbook, world):
    report = world.learn(strategies=["lessons"])
    first, second, *_ = (f"/playbook/lessons/{lesson.id}" for lesson in playbook.lessons())
    served.get(first)
    assert served.get(f"/runs/{report.run}/cases?phase=training").count('class="row text"') == 16
    send(served, f"{first}/edit", "/edit", tactic="Changed after reading training cases.")
    assert uses_of_the_test(playbook) == 1
    served.get(f"{second}?cases=fixed")
    assert "looked at test cases" in served.get(f"{second}/edit")
    assert send(served, f"{second}/edit", "/edit", tactic=" ").status == 400
    assert uses_of_the_test(playbook) == 1
    for tactic in ("Changed after reading test cases.", "And again."):
        send(served, f"{second}/edit", "/edit", tactic=tactic)
        assert uses_of_the_test(playbook) == 2
    assert "looked at test cases" not in served.get(f"{second}?cases=fixed")
    assert not playbook.history().used_before_near_copies()
    assert world.learn(strategies=["lessons"]).test.uses == 3


@pytest.mark.parametrize("path", ["/runs/{}", "/runs/{}/cases", "/runs/{}/cases/1", "/labels/output?run={}"])
def test_every_screen_that_shows_a_test_case_is_a_look(served, playbook, path):
    run = hardwon.evaluate([{"input": "a", "expected": "b"}], agent=str.upper).run
    served.get(path.format(run))
    send(served, "/playbook/new?playbook=other", "/new", tactic="This playbook was not what they tested.")
    assert uses_of_the_test(Playbook.open(name="other")) == uses_of_the_test(playbook) == 0
    send(served, "/playbook/new", "/new", tactic="Answer b.")
    assert playbook.history().case_uses("test") == {hardwon.Case("a").key: 1}


@pytest.mark.parametrize(
    ("part", "uses"), [("", 1), ("/cases?phase=training", 0), ("/cases?phase=agreement", 1)]
)
def test_a_judges_disagreements_on_test_labels_are_a_look(served, server, part, uses):
    world = JudgedWorld(server)
    world.generator = lambda seen: {"proposals": []}
    options = {"score": JUDGE, "strategies": ["lessons"], **server.options}
    report = hardwon.calibrate(labels(train=4, validation=2, test=6), **options)
    judge = Playbook.open(name=report.playbook)
    earlier = uses_of_the_test(judge)
    served.get(f"/runs/{report.run}{part}")
    send(served, f"/playbook/new?playbook={judge.name}", "/new", tactic="A reply has to say sorry.")
    assert uses_of_the_test(judge) - earlier == uses


def test_a_draft_that_was_held_back_is_reached_from_its_run_and_its_lessons(served, playbook, world):
    run = world.learn(strategies=["lessons"], commit=False).run
    paths, link = (f"/runs/{run}", f"/playbook/lessons/{playbook.lessons()[0].id}"), f"/playbook/drafts/{run}"
    assert all(link in served.get(path) for path in paths)
    playbook.accept_draft(run)
    assert not any(link in served.get(path) for path in paths)


def test_what_a_screen_remembers_is_read_again_after_a_change_here_or_in_another_process(served, playbook):
    def found():
        return re.findall(r"Ask (\w+) first", served.get("/playbook?show=proposed&q=ask+first"))

    assert found() == []
    support, billing, _ = map(playbook.propose, ("Ask support first.", "Ask billing first.", "Ask later."))
    assert found() == ["support", "billing"]
    playbook.remove(support.id)
    assert found() == ["billing"]
    run("playbook", "accept", billing.id)
    assert found() == []
