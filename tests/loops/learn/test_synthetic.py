"""A strong teacher writes more worked examples for a small student."""

import json
import re
from pathlib import Path

import pytest
from support.server import Refuses, Says
from support.shell import run, run_json, write_cases
from support.world import DESKS, copies_an_example, tickets

import hardwon

OTHER_WORDS = {"refund": "reimbursement", "login": "password", "parcel": "delivery", "invoice": "bill"}


def cases():
    """Half of the held-out tickets use a word that no training case has."""
    rows = tickets(validation=24, test=24)
    for number, row in enumerate(rows):
        topic = row["input"].split()[0]
        if row["split"] != "train" and number // 4 % 2:
            row["input"] = row["input"].replace(topic, OTHER_WORDS[topic])
    return rows


def long_cases():
    return [row | {"input": f"{row['input']} {'and so on ' * 55}"} for row in cases()]


def asked_for(seen):
    """The number, input and answer of each real case that the teacher is to write more for."""
    numbers = json.loads(f"[{re.search(r'real ones: (.*)[.]', seen.last)[1]}]")
    rows = re.findall(r"(?m)^(\d+)\. (.*) -> (.*)$", seen.system)
    return [(int(n), json.loads(input), json.loads(answer)) for n, input, answer in rows if int(n) in numbers]


def in_other_words(seen, answer=None):
    return [
        {"case": n, "input": f"{OTHER_WORDS[input.split()[0]]} trouble {n}", "answer": answer or right}
        for n, input, right in asked_for(seen)
    ]


@pytest.fixture
def school(world):
    """A small student and a strong teacher, whose new cases come from `school.writes`."""

    def reply(seen):
        if not seen.system.startswith("You write new cases"):
            return others(seen)
        written = world.writes(seen)
        return {"cases": written} if isinstance(written, list) else written

    others, world.server.reply = world.server.reply, reply
    world.agent, world.writes = copies_an_example, in_other_words
    Path("hardwon.toml").write_text(f'[models.small]\nbase_url = "{world.server.url}"\nstrong = false')
    run("trust")
    world.options = {"model": "small", "teacher": f"openai:large@{world.server.url}"}
    world.learn = lambda rows=None, **options: hardwon.learn(
        rows or cases(), **{"instructions": "Route it.", **world.options, **options}
    )
    world.teachers_requests = lambda: [seen for seen in world.server.seen if seen.body["model"] == "large"]
    return world


def synthetic(playbook):
    return [lesson for lesson in playbook.lessons() if lesson.provenance.get("synthetic")]


def chosen(report):
    return next(candidate.name for candidate in report.candidates if candidate.chosen)


def test_a_small_student_gets_examples_from_one_call_of_its_teacher_and_no_training(school, playbook):
    report = school.learn()
    assert (chosen(report), report.committed, report.test.after) == ("examples (synthetic)", True, 1)
    assert len(school.teachers_requests()) == 1
    assert not {seen.last for seen in school.server.seen} & {row["input"] for row in cases()[:16]}
    assert len(synthetic(playbook)) == 16
    assert run("playbook", "list").stdout.count("Synthetic example: ") == 16
    assert "synthetic True" in run("playbook", "show", synthetic(playbook)[0].id).stdout


def test_the_teacher_sees_no_held_out_case_and_cannot_give_one_from_memory(school, playbook):
    held_out = cases()[16:]
    remembered = [{"case": 1, "input": row["input"].upper(), "answer": row["expected"]} for row in held_out]
    school.writes = lambda seen: [*in_other_words(seen), *remembered]
    school.learn()
    [request] = school.teachers_requests()
    assert not [row for row in held_out if f'"{row["input"]}"' in request.system]
    assert all("trouble" in lesson.example.input for lesson in synthetic(playbook))


def test_wrong_examples_lose_to_the_real_ones_alone(school, playbook):
    school.writes = lambda seen: [
        {"case": n, "input": f"{input.split()[0]} ticket{'!' * n}", "answer": "blue"}
        for n, input, _ in asked_for(seen)
    ]
    assert chosen(school.learn()) == "examples"
    assert not synthetic(playbook)


@pytest.mark.parametrize(
    "writes",
    [
        lambda seen: in_other_words(seen, answer="purple"),
        lambda seen: [item | {"case": 99} for item in in_other_words(seen)],
        lambda seen: [item | {"input": " "} for item in in_other_words(seen)],
        lambda seen: "No JSON here.",
        lambda seen: Refuses(400, "The prompt was filtered.", "content_filter"),
    ],
    ids=["an unknown label", "an unknown case", "no input", "an unusable reply", "a refusal"],
)
def test_what_cannot_be_an_example_is_left_out_and_the_run_goes_on(school, writes):
    school.writes = writes
    report = school.learn()
    assert report.committed
    assert "examples (synthetic)" not in [candidate.name for candidate in report.candidates]


def test_a_label_is_spelled_as_in_the_real_cases(school, playbook):
    school.writes = lambda seen: [item | {"answer": item["answer"].title()} for item in in_other_words(seen)]
    school.learn()
    assert {lesson.example.output for lesson in synthetic(playbook)} == set(DESKS.values())


def test_structured_cases_keep_their_form(school, playbook):
    rows = [row | {"input": {"text": row["input"]}, "expected": {"desk": row["expected"]}} for row in cases()]

    def agent(seen):
        turns = [json.loads(text) for role, text in seen.messages if role != "system"]
        shown = {a["text"].split()[0]: b for a, b in zip(turns[::2], turns[1::2], strict=False)}
        return shown.get(turns[-1]["text"].split()[0], {})

    good = [({"text": f"{word} trouble"}, {"desk": DESKS[topic]}) for topic, word in OTHER_WORDS.items()]
    bad = [
        ({"words": "bill"}, {"desk": "grey"}),
        ({"text": "bill due"}, ["grey"]),
        ("bill", {"desk": "grey"}),
    ]
    written = [{"case": 1, "input": json.dumps(a), "answer": json.dumps(b)} for a, b in good + bad]
    school.agent, school.writes = agent, lambda seen: written
    assert school.learn(rows).test.after == 1
    assert [(lesson.example.input, lesson.example.output) for lesson in synthetic(playbook)] == good


def test_long_cases_are_shared_out_so_that_each_reply_fits(school):
    school.learn(long_cases())
    parts = [[n for n, _, _ in asked_for(seen)] for seen in school.teachers_requests()]
    assert len(parts) == 3
    assert [number for part in parts for number in part] == list(range(1, 17))
    assert len({seen.system for seen in school.teachers_requests()}) == 1  # So a prefix cache holds it.


def test_a_later_run_writes_only_for_new_cases_and_keeps_its_test_cases(school):
    first = school.learn()
    school.server.seen.clear()
    more = [*cases(), {"input": "parcel lost at sea", "expected": "amber", "split": "train"}]
    assert school.learn(more, synthetic=True).splits["test"] == first.splits["test"]
    requests = [seen for seen in school.teachers_requests() if "real ones:" in seen.last]
    assert [input for seen in requests for _, input, _ in asked_for(seen)] == ["parcel lost at sea"]


@pytest.mark.parametrize(
    "options", [{"synthetic": False}, {"strategies": ["examples"]}, {"model": "openai:fake"}], ids=str
)
def test_none_are_written_if_the_user_says_how_to_learn_or_the_student_is_strong(school, options):
    school.learn(base_url=school.server.url, **options)
    assert not [seen for seen in school.server.seen if seen.system.startswith("You write new cases")]


def test_the_plan_counts_the_calls_that_write_them_by_default(school):
    flags = ["--model", "small", "--teacher", school.options["teacher"], "--dry-run"]
    by_default, asked, without = (
        run_json("learn", write_cases(cases()), *flags, *choice)["plan"]["calls"]
        for choice in ([], ["--synthetic"], ["--no-synthetic"])
    )
    assert by_default == asked == without + 6


def test_any_student_can_ask_for_them(school):
    flags = [*school.server.flags, "--teacher", "openai:large", "--strategies", "examples", "--synthetic"]
    result = run("learn", write_cases(cases()), *flags)
    assert "* examples (synthetic)" in result.stdout
    assert len(school.teachers_requests()) == 1


def test_a_small_student_that_examples_do_not_help_gets_lessons(school):
    school.agent = lambda seen: (
        re.search(rf"Send {seen.last.split()[0]} .* (\w+) desk|$", seen.system)[1] or "?"
    )
    report = school.learn(tickets(validation=24))
    assert (report.test.after, "lessons" in chosen(report)) == (1, True)


def test_they_are_redacted_like_the_real_ones(school, playbook):
    Path("hide.py").write_text("def redact(text):\n    return text.replace('trouble', 'T')\n")
    school.learn(redact="py:hide:redact")
    assert {lesson.example.input.split()[1] for lesson in synthetic(playbook)} == {"T"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"examples": "only"}, "compete on validation"),
        ({"online": True}, "compete on validation"),
        ({"examples": "none"}, "nothing to make"),
        ({"strategies": ["lessons"]}, "name that in --strategies"),
    ],
)
def test_options_that_leave_no_place_for_them_are_refused(school, options, cause):
    with pytest.raises(hardwon.InputError, match=cause):
        school.learn(synthetic=True, **options)
    assert not school.server.seen


def with_prices(school, student):
    """Give the teacher a price at which one reply costs a dollar, and the student this one."""
    url = f'base_url = "{school.server.url}"'
    Path("hardwon.toml").write_text(
        f"[models.small]\n{url}\nstrong = false\nprice = {{ input = {student}, output = {student} }}\n"
        f"[models.large]\n{url}\nprice = {{ input = 200, output = 0 }}"
    )
    run("trust")
    school.options["teacher"] = "large"
    usage = {"prompt_tokens": 5000, "completion_tokens": 100, "total_tokens": 5100}
    school.writes = lambda seen: Says(json.dumps({"cases": in_other_words(seen)}), usage=usage)


@pytest.mark.parametrize(("student", "limit"), [(0, 1.2), (10, 2.05)], ids=["free", "paid"])
def test_a_teacher_that_reaches_the_cost_limit_leaves_its_examples_and_the_test(school, student, limit):
    with_prices(school, student)
    report = school.learn(long_cases(), max_cost=limit)
    assert len(school.teachers_requests()) == 1
    assert (report.stopped, report.committed, chosen(report)) == (None, True, "examples (synthetic)")


def test_a_waiting_one_gives_way_to_a_real_case_with_its_input(school, playbook):
    school.learn(commit=False)
    first, second = (lesson.example for lesson in synthetic(playbook)[:2])
    more = [
        {"input": first.input, "expected": first.output, "split": "test"},
        {"input": second.input, "expected": "blue" if second.output != "blue" else "grey", "split": "train"},
    ]
    school.writes = lambda seen: []
    assert school.learn([*cases(), *more]).committed
    live = {lesson.example.input for lesson in synthetic(playbook) if lesson.live}
    assert len(live) == 14
    assert not live & {first.input, second.input}


def test_no_synthetic_does_not_make_an_earlier_runs_waiting_ones_live(school, playbook):
    school.learn(commit=False)
    assert school.learn(synthetic=False).committed
    assert {lesson.status for lesson in synthetic(playbook)} == {"proposed"}


def test_a_run_without_them_is_not_resumed_with_them(school):
    stopped = school.learn(synthetic=False, max_calls=2)
    with pytest.raises(hardwon.InputError, match="have changed since it started: --synthetic"):
        school.learn(resume=stopped.run)


def test_a_held_out_case_is_known_in_its_redacted_form_too(school, playbook):
    Path("shorten.py").write_text("def redact(text):\n    return text.replace('ticket', 'T')\n")
    held_out = cases()[-1]
    copy = {"case": 1, "input": held_out["input"].replace("ticket", "T"), "answer": held_out["expected"]}
    school.writes, events = lambda seen: [*in_other_words(seen), copy], []
    school.learn(redact="py:shorten:redact", on_event=events.append)
    assert len(synthetic(playbook)) == 16
    assert "wrote 16 synthetic examples, not counting 1 left out" in "\n".join(map(str, events))


def test_an_answer_that_is_a_number_has_to_be_one_that_json_holds(school):
    rows = [row | {"expected": number + 0.5} for number, row in enumerate(tickets(validation=2, test=2))]
    answers, events = ["7", "7.5", "NaN", "1e999", "seven"], []
    school.writes = lambda seen: [{"case": n, "input": a, "answer": a} for n, a in enumerate(answers, 1)]
    school.learn(rows, strategies=["examples"], synthetic=True, on_event=events.append)
    assert "wrote 2 synthetic examples, not counting 3 left out" in "\n".join(map(str, events))


def test_the_user_is_told_that_conversations_get_none(school):
    turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Yes?"}]
    rows = [row | {"input": [*turns, {"role": "user", "content": row["input"]}]} for row in tickets(test=2)]
    events = []
    school.learn(rows, strategies=["examples"], synthetic=True, on_event=events.append)
    assert "No synthetic example is written" in "\n".join(map(str, events))
