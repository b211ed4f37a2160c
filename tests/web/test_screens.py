"""The screens of runs, cases, insights and traffic, by their HTML."""

import html
import json
import re
import shutil
from pathlib import Path

import pytest
from support.browser import HOSTILE, HOSTILE_AS_SHOWN, serving
from support.graphs import Studio, numbers
from support.judged import JUDGE, LESSON, NOTE, JudgedWorld, labels
from support.pins import stored
from support.projects import BROKEN, FIXED, write, writes
from support.release import RELEASED
from support.server import Refuses
from support.transcripts import Claude, write_lines
from support.world import route, tickets

import hardwon
from hardwon.store.runs import RunStore

KEY = "sk-ant-api03-" + "aB3x" * 12
MOST_CASES = r"/cases/([3-9]|\d\d)|/cases/\d.*[?&](show|lesson)=|phase=(trial|validation)|/label"


def words(page):
    """The text of a page's content, as a browser would show it."""
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page.partition("<main")[2])).split())


def assert_all_is_text(pages):
    for path, page in pages.items():
        assert not re.search(f"<img src=x|<script>|\x1b|{KEY}|Undefined", page), path


def test_each_empty_screen_says_what_to_run(served):
    for path, command in {"/": "learn", "/insights": "reflect", "/traffic": "view --traffic"}.items():
        assert f'<pre class="command">hardwon {command}' in served.get(path)


def test_a_command_to_paste_names_the_state_folder_and_the_playbook():
    with serving(hardwon.Playbook.open("my state", "other")) as served:
        assert f"hardwon reflect --state '{Path.cwd()}/my state' --playbook other" in words(
            served.get("/insights")
        )


def test_every_link_of_a_learn_run_leads_to_a_page_on_which_outside_text_stays_text(served, world):
    cases = [case | {"input": f"{case['input']} {HOSTILE} {KEY}"} for case in tickets(train=8, validation=4)]
    report = world.learn(cases, instructions=f"Route it. {HOSTILE}", playbook="desks")
    pages = served.crawl(skip=MOST_CASES)
    assert_all_is_text(pages)
    overview = words(pages[f"/runs/{report.run}"])
    figures = f"{report.test.after:.1%}", f"+{report.test.low * 100:.1f} to", f"{report.test.improved} Fixed"
    assert all(text in overview for text in (*figures, "chosen", "generator", "Send login matters"))
    case = words(pages[f"/runs/{report.run}/cases/2?playbook=desks"])
    assert all(text in case for text in (HOSTILE_AS_SHOWN, "only after", "system Route it.", "<lessons>"))


def test_cases_are_filtered_searched_and_paged(served):
    cases = [
        {"input": f"{'refund' if n % 2 else 'login'} ticket {n}", "expected": "blue"} for n in range(120)
    ]
    cases[7]["expected"] = cases[110]["expected"] = "grey"
    path = f"/runs/{hardwon.evaluate(cases, agent=route).run}/cases"

    def shown(query):
        return list(map(int, re.findall(r">\w+ ticket (\d+)</a>", served.get(f"{path}?{query}"))))

    assert (shown(""), shown("page=3"), shown("page=99")) == (list(range(50)), *[list(range(100, 120))] * 2)
    assert (shown("show=failing"), shown("show=failing&q=REFUND"), shown("q=ticket+11")) == (
        [7, 110],
        [7],
        [11],
    )
    assert "No case fits" in served.get(f"{path}?q=parcel")
    assert f'href="{path}/111?show=failing"' in served.get(f"{path}/8?show=failing")
    assert f'href="{path}?page=3"' in served.get(f"{path}/111")
    for wrong, status in {
        "?show=x": 400,
        "?page=-1": 400,
        "/x": 400,
        "/0": 404,
        "/121": 404,
        "?phase=x": 404,
    }.items():
        served.get(path + wrong, expect=status)
    assert "may have been pruned" in served.get("/runs/none", expect=404)


def test_a_case_has_its_steps_its_feedback_and_its_own_image_but_fetches_none(served):
    picture = "data:image/png;base64,iVBORw0KGgo="
    parts = [
        {"type": "image_url", "image_url": {"url": url}} for url in (picture, "https://pictures.test/a.png")
    ]
    report = hardwon.evaluate(
        [{"input": [{"role": "user", "content": parts}]}, {"input": "crash"}],
        agent=lambda chat: hardwon.Reply(chat[0]["role"], steps=[{"tool": "look"}, "Gave up."]),
        score=lambda case, output: (0.25, "Too short."),
    )
    page = served.get(f"/runs/{report.run}/cases/1")
    assert all(text in words(page) for text in ("score 0.25", "Feedback: Too short.", "tool look Gave up."))
    assert re.findall('<img [^>]*src="(.*?)"', page) == [picture]
    assert "TypeError" in words(served.get(f"/runs/{report.run}/cases/2"))


def test_a_comparison_shows_a_refusal_as_the_loss_that_it_counted(served, server):
    refusal = Refuses(400, "Blocked.", code="content_filter")
    server.reply = lambda seen: refusal if "New" in seen.system and seen.last.endswith(" 0") else "blue"
    options = {"instructions": "Old.", "vs": {"instructions": "New."}, "margin": 5, **server.options}
    path = f"/runs/{hardwon.compare_agents(tickets(), **options).run}"
    assert all(text in words(served.get(path)) for text in ("1 Broken", "The two sides", "not shown"))
    assert "The provider refused it." in served.get(f"{path}/cases?show=broken")
    assert "A refused request is not stored." in served.get(f"{path}/cases/1")


def test_a_judge_is_shown_against_the_commonest_label_and_a_run_says_if_it_was_checked(served, server):
    JudgedWorld(server)
    options = {"score": JUDGE, **server.options}
    assert "notice caution" in served.get(f"/runs/{hardwon.evaluate([{'input': 'late 1'}], **options).run}")
    report = hardwon.calibrate(labels(train=4, validation=2, test=14), strategies=["lessons"], **options)
    page = words(served.get(f"/runs/{report.run}"))
    figures = f"The judge {report.agreement.score:.1%}", f"” {report.agreement.baseline:.1%}"
    assert all(text in page for text in (*figures, NOTE, LESSON))


def test_a_run_that_stopped_says_why_and_how_to_go_on(served, world, playbook):
    report = hardwon.evaluate(tickets(), max_calls=3, jobs=1, **world.server.options)
    assert f"Only 3 of 40 cases were scored. To go on, give the same command --resume {report.run}" in words(
        served.get(f"/runs/{report.run}")
    )
    RunStore(playbook.database).start("lost", "learn", "default", {}, {}, {})
    page = served.get("/runs/lost")
    assert ("killed" in page, "data-live" in page) == (True, False)


def test_an_ask_shows_its_input_and_leaves_nothing_to_learn_from(served, playbook):
    run = hardwon.ask(f"{HOSTILE} {KEY}", agent=lambda _: "Blue.").run
    page = served.get(f"/runs/{run}")
    assert f"Input {HOSTILE_AS_SHOWN} [secret] Answer Blue." in words(page)
    assert_all_is_text({run: page})
    assert not RunStore(playbook.database).with_episodes(playbook.name)


def test_a_solve_shows_its_tasks_attempts_and_patch_and_outlives_its_ledger(served):
    write({"calc.py": BROKEN})
    options = {"check": "grep + calc.py", "worker": writes({"calc.py": FIXED}), "difficulty": "easy"}
    path = f"/runs/{hardwon.solve(HOSTILE, sandbox='none', **options).run}"
    lasting = (HOSTILE_AS_SHOWN, "CHANGES: mended add", "+ return a + b", "The check passes.")
    assert all(text in words(served.get(path)) for text in (*lasting, "Tasks", "grep + calc.py"))
    shutil.rmtree(".smart")
    assert all(text in words(served.get(path)) for text in lasting)
    assert_all_is_text({path: served.get(path)})


def test_a_search_shows_each_design_against_its_parent_also_while_it_runs(served, server):
    meanwhile = []

    def look(event):
        if event.kind == "run_started":
            meanwhile.append(f"/runs/{event.run}")
        if event.kind == "search_step" and event.phase == "commit":
            meanwhile.append(served.get(meanwhile[0]).count("<g class="))

    Studio(server).evolve(numbers(2, 2), lessons=False, on_event=look)
    path, *designs = meanwhile
    assert (designs, served.get(path).count("<g class=")) == ([1, 2, 3], 3)
    best = served.get(f"{path}/designs/iter_2")
    assert (best.count("<rect x="), "<del>no</del>" in best, "best</span>" in best) == (3, True, True)
    served.get(f"{path}/designs/..", expect=404)


def test_an_insight_opens_to_the_steps_that_it_cites(served, playbook):
    log = write_lines("logs/one.jsonl", Claude().fails("npm test", f"npm: not found {HOSTILE} {KEY}").lines)
    report = hardwon.reflect("logs", use_model=False)
    foreign = {
        "type": "trajectory_insight",
        "insight": "Odd.",
        "citations": [3, {"transcript": "\0", "steps": [1]}],
    }
    with Path(report.path).open("a") as file:
        file.write(json.dumps(foreign) + "\n")
    pages = served.crawl()
    assert_all_is_text(pages)
    path = f"/insights/{report.insights[0].finding}"
    assert path in pages[f"/runs/{report.run}"]
    assert re.search(r'(?s)class="cited".*npm test.*result \(failed\)', pages[path])
    assert ("Odd." in served.get("/insights?q=odd"), "npm" in served.get("/insights?q=odd")) == (True, False)
    Path(log).unlink()
    assert "one.jsonl" in re.search(r'notice caution">(.*)', served.get(path))[1]


def test_traffic_shows_the_gain_and_each_request_and_follows_the_file(served, playbook):
    playbook.add("Be brief.", always=True)
    recorder = hardwon.Recorder()
    for n in range(60):
        guidance = playbook.recall("x", request_id=n, holdout=0.5)
        recorder.record(HOSTILE, f"answer {n}", guidance, score=float(bool(guidance)), steps=[KEY])
    assert all(text in words(served.get("/traffic")) for text in ("better", "+100.0", "All 60", "answer 59"))
    recorder.record("later", "answer 60", playbook.recall("x"), feedback="Wrong desk.")
    assert all(text in words(served.get("/traffic/61")) for text in ("Wrong desk.", "Be brief."))
    assert_all_is_text({path: served.get(path) for path in ("/traffic?show=failing", "/traffic/1")})


@pytest.mark.parametrize(
    "file", sorted(RELEASED.glob("*/projects/*/*.json")), ids=lambda file: f"{file.parent.name}/{file.stem}"
)
def test_each_run_of_a_release_opens(file):
    project = stored.unpack(file)
    with serving(hardwon.Playbook.open("state")) as served:
        pages = served.crawl(skip=rf"{MOST_CASES}|[?&]|/playbook")
    for run in project["shown"]:
        assert run in words(pages[f"/runs/{run}"])
