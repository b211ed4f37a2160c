"""The guide to the web page."""

from pathlib import Path

from manual.desks import Desks, write_a_readers_files, write_csv
from manual.reader import following
from support.shell import run_json, write_cases
from support.traces import langfuse, score

import hardwon


def expecting(path, text):
    def visit(served):
        assert text in served.get(path)

    return visit


def test_look_at_it_all_in_a_browser(server, browser):
    write_a_readers_files()
    write_cases([langfuse(input="Where is my lamp?")], "traces.jsonl")
    write_cases([score("thumbs", 0, traceId="t1")], "scores.jsonl")
    write_csv("answers.csv", [{"question": "Where is my chair?", "reply": "It is on its way."}])
    hardwon.Recorder("traffic.jsonl").record(
        "My parcel is late", "blue", hardwon.Playbook.open().recall("parcel")
    )
    Desks(server)
    learned = run_json("learn", "cases.csv", "--instructions", "@prompt.txt", "--model", "openai:NAME")["run"]
    with following("docs/guides/view.md") as page:
        page.replacements = {"--port 8000": "--port 0", "RUN": learned}
        for cue, path, text in [
            ("hardwon view", "/", learned),
            ("--state .demo", "/", "hardwon learn"),
            ("traces.jsonl", "/labels/output?file=1", "Where is my lamp?"),
            ("answers.csv", "/labels/output?file=1", "Where is my chair?"),
        ]:
            browser.visit = expecting(path, text)
            assert page.run(cue).stdout.startswith("http://127.0.0.1:")
        page.run("--out run.html")
        assert "In live traffic" in Path("run.html").read_text()
        assert Path("hardwon-report.html").exists()
