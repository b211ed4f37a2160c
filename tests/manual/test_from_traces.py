"""The tutorial from traces to a snapshot."""

import html
import re
import shutil

from manual.reader import ROOT, following
from support.judged import JudgedWorld, graded
from support.world import proposal

import hardwon

FOR_THE_JUDGE = "A reply is bad unless it says when the customer will hear more."
FOR_THE_AGENT = "End each reply by saying when the customer will hear from us."


class Shop(JudgedWorld):
    """Judge and agent each mind the date only once a lesson says so, and the teacher needs a reason to."""

    def judge(self, seen):
        if FOR_THE_JUDGE in seen.system and "will hear" not in graded(seen):
            return {"feedback": "It gives no date.", "score": 0}
        return {"feedback": "It is polite and to the point.", "score": 1}

    def reply(self, seen):
        return "We are on it." + " You will hear from us by tomorrow." * (FOR_THE_AGENT in seen.system)

    def generator(self, seen):
        lessons = {"Their note:": FOR_THE_JUDGE, "It gives no date.": FOR_THE_AGENT}
        return {"proposals": [proposal(1, lesson) for cue, lesson in lessons.items() if cue in seen.last]}


def label_the_rest(served):
    """Do on the labelling screen what the page asks of its reader."""
    for _ in range(5):
        page = served.get("/labels/output?file=1")
        form = re.search(r'(?s)<form method="post" action="(/labels/output[^"]*)"(.*?)</form>', page)
        fields = dict(re.findall(r'type="hidden" name="(output|seen)" value="([^"]*)"', form[2]))
        verdict = {"label": "good"} if "will hear" in page else {"label": "bad", "note": "It gives no day."}
        assert served.post(html.unescape(form[1]), page, **fields, **verdict).status == 303


def test_from_a_trace_export_to_labels_a_checked_judge_lessons_and_a_snapshot(server, browser):
    shutil.copytree(ROOT / "examples/shop_replies", ".", dirs_exist_ok=True)
    Shop(server)
    browser.visit = label_the_rest
    with following("docs/guides/from-traces.md") as page:
        page.run_rest()
    assert FOR_THE_AGENT in str(hardwon.Playbook.load("playbook.snapshot.json").recall("My chair squeaks."))
