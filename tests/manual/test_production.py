"""The guide to production."""

from pathlib import Path

from manual.desks import Desks, copy_the_example
from manual.reader import following


def test_from_tickets_to_replicas_and_back(server, playbook, monkeypatch):
    copy_the_example()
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
