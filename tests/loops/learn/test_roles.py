import json

import pytest
from support.server import Says
from support.world import copies_an_example, decision, inputs_in, lessons_in, proposal, rule, tickets

from hardwon.loops.learn.roles import Decisions, Reviews

LONG = "Check each ticket against the customer's plan, region and open orders before you route it."


def rejections(world, **options):
    events = []
    report = world.learn(on_event=events.append, examples="none", **options)
    return report, [event.reason for event in events if event.kind == "delta_rejected"]


def rating_in_use(rating):
    def reflector(seen):
        return {
            "reviews": [
                {"lesson": n, "rating": "keep" if "proposed" in standing else rating, "reason": "it misleads"}
                for n, standing, _ in lessons_in(seen)
            ]
        }

    return reflector


def deciding_in_use(op, tactic=None):
    def curator(seen):
        subjects = [(n, standing) for n, standing, _ in lessons_in(seen) if standing]
        return {
            "decisions": [decision(n, op, None, tactic) for n, standing in subjects if "in use" in standing]
        }

    return curator


def test_the_reply_types_hold_only_what_each_role_may_do():
    assert set(Reviews.model_json_schema()["$defs"]["Rated"]["properties"]) == {"lesson", "rating", "reason"}
    operations = Decisions.model_json_schema()["$defs"]["Decision"]["properties"]["op"]["enum"]
    assert operations == ["add", "edit", "remove", "none"]


def test_a_harmful_lesson_is_rejected_and_not_proposed_again(world, weak, playbook):
    normal = world.generator
    world.generator = lambda seen: {
        "proposals": [*normal(seen)["proposals"], proposal(1, "Always answer 0.", True)]
    }
    report, reasons = rejections(world, cases=tickets(test=4))
    assert (report.test.after, reasons) == (1, ["it made held-out cases worse"])
    world.server.seen, world.agent = [], lambda seen: "wrong"
    assert "rejected before" in rejections(world, reuse=False)[1][0]
    assert 'not to be proposed again: "Always answer 0."' in world.asked("generator")[0].last
    assert not any(
        "Always answer 0" in seen.text for role in ("agent", "reflector") for seen in world.asked(role)
    )
    assert not any("answer 0" in lesson.tactic for lesson in playbook.lessons(retired=True))


def test_what_a_person_removed_is_not_learned_again(world, playbook):
    playbook.remove(playbook.add(rule("login")).id)
    rejections(world)
    assert {lesson.tactic for lesson in playbook.lessons()} == {rule("parcel"), rule("invoice")}


def test_the_reflectors_drop_keeps_a_proposal_from_the_curator(world):
    world.reflector = lambda seen: {
        "reviews": [{"lesson": n, "rating": "drop"} for n, _, _ in lessons_in(seen)]
    }
    report, reasons = rejections(world)
    assert (report.added, world.asked("curator"), reasons[0]) == ([], [], "the Reflector dropped it")


def test_the_reflector_sees_the_batch_and_the_last_few_reviews(world, weak, playbook):
    playbook.add("Think about every ticket.", always=True)
    world.agent, world.generator = lambda seen: "wrong", lambda seen: {"proposals": []}
    world.reflector, world.curator = rating_in_use("edit"), lambda seen: {"decisions": []}
    world.learn(tickets(train=8))
    world.learn(tickets(train=40))
    prompts = [seen.last for seen in world.asked("reflector")]
    assert "recalled for 0 that passed and 8 that failed" in prompts[0]
    assert [prompt.count('rated earlier: edit, "it misleads"') for prompt in prompts] == [0, 1, 2, 3, 3, 3]


def test_the_curator_sees_a_conflicting_neighbour_and_edits_it(world, playbook):
    wrong = playbook.add("Send login matters to the red desk.")

    def curator(seen):
        numbers = {tactic: n for n, _, tactic in lessons_in(seen)}
        proposed = [(n, tactic) for n, standing, tactic in lessons_in(seen) if "proposed" in standing]
        return {
            "decisions": [
                decision(n, "edit", numbers[wrong.tactic]) if "login" in tactic else decision(n, "add")
                for n, tactic in proposed
            ]
        }

    world.curator = curator
    report = world.learn()
    assert (report.committed, report.edited, len(report.added)) == (True, [wrong.id], 2)
    assert (playbook.get(wrong.id).tactic, playbook.get(wrong.id).status) == (rule("login"), "proven")
    playbook.revert(playbook.version)
    assert playbook.lessons() == [wrong]


def test_a_lesson_that_harms_is_removed(world, playbook):
    for topic in ("login", "parcel", "invoice"):
        playbook.add(rule(topic))
    harmful = playbook.add("Always answer 0.", always=True)
    world.reflector, world.curator = rating_in_use("drop"), deciding_in_use("remove")
    report, _ = rejections(world)
    assert (report.verdict, report.removed, playbook.get(harmful.id).status) == (
        "better",
        [harmful.id],
        "retired",
    )


def test_a_draft_cannot_remove_much_of_the_playbook(world, playbook):
    for number in range(8):
        playbook.add(f"Ticket rule number {number}.")
    world.agent, world.generator = lambda seen: "wrong", lambda seen: {"proposals": []}
    world.reflector, world.curator = rating_in_use("drop"), deciding_in_use("remove")
    report, reasons = rejections(world)
    assert (len(report.removed), set(reasons)) == (2, {"the draft would remove too much of the playbook"})
    assert len(playbook.lessons()) == 8


def test_an_edit_cannot_gut_a_lesson(world, playbook):
    lesson = playbook.add(LONG)
    world.generator = lambda seen: {"proposals": []}
    world.reflector, world.curator = rating_in_use("edit"), deciding_in_use("edit", "Check tickets.")
    report, reasons = rejections(world)
    assert (report.edited, reasons[0], playbook.lessons()) == ([], "the edit would gut the lesson", [lesson])


@pytest.mark.parametrize(
    "wrong", [decision(99, "add"), decision(1, "edit", 99, LONG), decision(1, "remove", 0)]
)
def test_an_unknown_id_is_refused_and_recorded(world, wrong):
    world.curator = lambda seen: {"decisions": [wrong]}
    report, reasons = rejections(world)
    assert (report.added, set(reasons), report.rejected) == ([], {"unknown id"}, len(reasons))


@pytest.mark.parametrize("role", ["generator", "reflector", "curator"])
@pytest.mark.parametrize("finish", ["length", "stop"])
def test_a_cut_off_role_is_retried_a_few_times_then_skipped_and_counted(world, playbook, role, finish):
    normal = getattr(world, role)
    setattr(world, role, lambda seen: Says(json.dumps(normal(seen))[:-2], finish))
    report = world.learn(strategies=["lessons"])
    assert (report.skipped, len(world.asked(role)), report.test) == (2, 2 * 3, None)
    assert (playbook.lessons(), playbook.version) == ([], 0)


def test_an_unusable_reply_costs_the_other_strategies_nothing(world, playbook):
    world.agent, world.generator = copies_an_example, lambda seen: "?"
    report = world.learn(strategies=["lessons", "examples"])
    assert (report.skipped, report.verdict) == (2, "better")
    assert all(lesson.example_only for lesson in playbook.lessons())


def test_the_run_goes_on_after_a_skipped_step(world):
    normal = world.generator
    world.generator = lambda seen: "?" if len(world.asked("generator")) <= 3 else normal(seen)
    report = world.learn(tickets(train=32))
    assert (report.skipped, report.verdict) == (1, "better")


def test_a_model_cannot_write_the_worked_example(world, playbook):
    invented = {"example": {"input": "made up", "output": "red"}}
    world.generator = lambda seen: {
        "proposals": [
            proposal(n, rule(text.split()[0])) | invented for n, text in enumerate(inputs_in(seen), 1)
        ]
    }
    world.learn()
    truth = {case["input"]: case["expected"] for case in tickets()}
    assert [truth[one.example.input] == one.example.output for one in playbook.lessons()] == [True] * 3


def test_the_prompts_own_sample_is_not_learned(world):
    world.generator = lambda seen: seen.messages[2][1]
    report, reasons = rejections(world)
    assert (report.added, set(reasons)) == ([], {"it copies the prompt's own sample"})


def test_half_an_emoji_from_a_model_is_stored_safely(world, playbook):
    world.generator = lambda seen: {"proposals": [proposal(1, "Smile \ud83d at every ticket.")]}
    world.learn(examples="none")
    assert [lesson.tactic for lesson in playbook.lessons()] == ["Smile \ufffd at every ticket."]


def test_a_rejection_does_not_outlive_the_setup_that_made_it(world):
    normal = world.reflector
    world.reflector = lambda seen: {
        "reviews": [{"lesson": n, "rating": "drop"} for n, _, _ in lessons_in(seen)]
    }
    rejections(world)
    world.reflector = normal
    assert rejections(world)[0].added == []
    assert rejections(world, roles={"reflector": "openai:stronger"})[0].committed


def test_examples_none_refuses_a_short_input_quoted_whole(world):
    world.generator = lambda seen: {"proposals": [proposal(1, f"Mind {inputs_in(seen)[0]}.")]}
    _, reasons = rejections(world, cases=[case | {"input": case["input"] + " 0770"} for case in tickets()])
    assert set(reasons) == {"it quotes a case"}
