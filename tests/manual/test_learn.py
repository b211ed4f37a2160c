"""The guide to `learn`."""

import numpy as np
from manual.desks import Desks, copy_the_example, write_a_readers_files
from manual.reader import following
from support.projects import write

from hardwon.playbook import embedding


def test_learn_from_cases(server, monkeypatch):
    copy_the_example()
    write_a_readers_files()
    Desks(server)
    with following("docs/guides/learn.md") as page:
        write({"prompt.txt": page.block_after("The instructions are in `prompt.txt`")})
        page.run("hardwon eval tickets.csv")

        # The other commands are examples that stand alone, so each starts with an empty playbook.
        page.replacements["http://localhost:8000/v1"] = server.url
        for name, cue in {"ollama": "--model ollama:", "served": "openai:NAME@"}.items():
            monkeypatch.setenv("HARDWON_PLAYBOOK", name)
            assert "Verdict: better" in page.run(cue).stdout

        page.skip("pip install", "It installs a package.")
        monkeypatch.setenv("HARDWON_PLAYBOOK", "meaning")
        monkeypatch.setattr(embedding, "_encoder", lambda: lambda text: np.ones(32))
        monkeypatch.setattr(embedding, "is_available", lambda: True)
        assert "Verdict: better" in page.run("--recall meaning").stdout
