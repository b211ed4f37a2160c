"""The guide to production."""

import csv
from pathlib import Path

from manual.desks import Desks, copy_the_example, write_csv
from manual.reader import following
from support.shell import write_cases


def write_requests():
    with Path("tickets.csv").open() as file:
        tickets = [row for row in csv.DictReader(file) if row["split"] != "test"] * 10
    asked = [{"id": n, "ticket": row["input"]} for n, row in enumerate(tickets)]
    write_cases(
        asked + [{"id": n, "desk": row["expected"]} for n, row in enumerate(tickets)], "requests.jsonl"
    )


def test_from_tickets_to_replicas_and_back(server, playbook, monkeypatch):
    copy_the_example()
    write_requests()
    write_csv(
        "new-tickets.csv",
        [{"input": f"Copy {n} of the invoice, please", "expected": "grey"} for n in range(8)],
    )
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("BOT_MODEL", "bot")
    desks = Desks(server)
    desks.teachable.remove("invoice")
    with following("docs/guides/production.md") as page:
        assert "Score: 75.0%" in page.run("--snapshot").stdout
        assert "green desk" in page.run("--format prompt").stdout
        page.run_before("learn --from")
        desks.teachable.add("invoice")
        page.run("playbook export")
        assert "grey desk" in Path("playbook.snapshot.json").read_text()

        playbook.add("Write to customer17@example.com.")
        page.run("hardwon forget")
        assert "customer17@" in playbook.lessons()[-1].tactic
        page.run("--yes")
        assert playbook.lessons()[-1].tactic == "Write to [forgotten]."
        assert "Deleted 0 runs" in page.run("runs prune").stdout
