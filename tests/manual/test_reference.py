"""The reference pages."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from manual.desks import Desks
from manual.reader import following
from support.projects import write
from support.shell import run
from support.transcripts import in_every_format


def test_models(server):
    write({"hardwon.toml": f'model = "house"\n[models.house]\nbase_url = "{server.url}"\n'})
    run("trust")
    Desks(server)
    with following("docs/reference/models.md") as page:
        page.replacements["http://localhost:8000/v1"] = server.url
        assert json.loads(page.run("--json").stdout)["ok"]
    assert {seen.body["model"] for seen in server.seen} == {"house", "NAME"}


def test_runs():
    with following("docs/reference/runs.md") as page:
        page.run("completion bash")
        page.skip("completion fish", "It needs the fish shell.")
        for cue in ("sudo apt", "sudo cp", "sudo systemctl"):
            page.skip(cue, "It changes the system.")
        for cue in ("docker run", "sandbox-exec"):
            page.skip(cue, "It is an option for Docker or macOS, and no whole command.")


def write_opencodes_database():
    [session], _ = in_every_format()["opencode"]
    path = Path.home() / ".local/share/opencode/opencode.db"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE session (id, directory, time_created, time_updated)")
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, session_id, time_updated, data)")
        database.execute("INSERT INTO session VALUES ('ses_1', ?, 1, 1)", [str(Path.cwd())])
        for n, message in enumerate(session["messages"]):
            database.execute(
                "INSERT INTO message VALUES (?, 'ses_1', ?, ?)", (f"m{n}", n, json.dumps(message["info"]))
            )
            for index, part in enumerate(message["parts"]):
                row = f"m{n}.{index}", f"m{n}", json.dumps(part)
                database.execute("INSERT INTO part VALUES (?, ?, 'ses_1', 1, ?)", row)


def test_formats(server, monkeypatch):
    monkeypatch.setenv("HARDWON_MODEL", "openai:NAME")
    Desks(server)
    write_opencodes_database()
    [trajectory], _ = in_every_format()["swe_agent"]
    write({"runs/first/one.traj": json.dumps(trajectory)})
    with following("docs/reference/formats.md") as page:
        assert "opencode.db#ses_1" in page.run("hardwon transcripts").stdout
        page.run("--out logs")
        assert len(list(Path("logs").iterdir())) == 1
        assert "`make all` worked instead" in page.run("hardwon reflect").stdout
