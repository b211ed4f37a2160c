"""What `status` and the report say about live lessons: their failures, and those to retire."""

import os
import time
from pathlib import Path

import pytest
from support.shell import run, run_json
from support.transcripts import Claude, in_every_format, stumble, write_lines

import hardwon
from hardwon.store.given import note_given

DAY = 24 * 3600


def save(session, name, year):
    lines = [line | {"timestamp": f"{year}{line['timestamp'][4:]}"} for line in session.lines]
    return write_lines(f"logs/{name}.jsonl", lines)


def counts():
    names = "before", "transcripts_before", "since", "transcripts_since"
    return [tuple(row[name] for name in names) for row in run_json("status")["returns"]]


def learn_and_accept(playbook):
    playbook.accept(*hardwon.reflect("logs", learn=True, use_model=False).learned.added)


def test_status_counts_a_lessons_failure_before_and_since_it_went_live(playbook):
    for name in "abc":
        save(stumble(), name, 2020)
    save(Claude().runs("ls"), "clean", 2020)
    learn_and_accept(playbook)
    assert counts() == [(3, 4, 0, 0)]

    Path("logs/copy.jsonl").write_text(save(stumble(), "d", 2999).read_text())
    save(Claude().runs("pnpm test"), "e", 2999)
    report = hardwon.reflect("logs", use_model=False)
    assert (counts(), report.returns[0].since) == ([(3, 4, 1, 2)], 1)
    said = run("status").stdout
    assert all(text in said for text in ("3 in 4", "1 in 2", "an observation", "`hardwon audit`"))
    run("report", "--out", "page.html")
    page = Path("page.html").read_text()
    assert all(text in page for text in ("3<small>in 4 transcripts", "an observation", "hardwon audit"))


def test_the_counts_outlast_the_transcripts_and_a_later_fix(playbook):
    old = save(Claude().fails("npm test", "sh: 1: npm: not found"), "old", 2020)
    learn_and_accept(playbook)
    old.unlink()
    save(stumble(), "new", 2999)
    for _ in range(2):
        hardwon.reflect("logs", use_model=False)
    assert counts() == [(1, 1, 1, 1)]


def test_reading_fewer_transcripts_lowers_no_count(playbook):
    paths = [save(stumble(), name, 2020) for name in "abc"]
    learn_and_accept(playbook)
    assert hardwon.reflect(paths[0], use_model=False).returns[0].before == 3


def test_another_failure_of_a_lessons_command_is_not_its_own_once_the_transcripts_are_gone(playbook):
    old = save(stumble(), "old", 2020)
    learn_and_accept(playbook)
    old.unlink()
    save(Claude().fails("pnpm test", "Error: ENOSPC: no space left on device"), "new", 2999)
    hardwon.reflect("logs", use_model=False)
    assert counts() == [(1, 1, 0, 1)]


def test_a_correction_that_comes_back_in_other_words_is_counted(playbook):
    save(Claude().runs("npm i").user("No, we use pnpm here."), "old", 2020)
    learn_and_accept(playbook)
    save(Claude().runs("npm ci").user("I told you to use pnpm."), "new", 2999)
    hardwon.reflect("logs", use_model=False)
    assert counts() == [(1, 1, 1, 1)]


@pytest.mark.parametrize("tactic", ["Use `pnpm test`, not `npm test`.", 'On "npm: not found", use corepack.'])
def test_a_lesson_that_a_person_wrote_is_matched_by_its_command_or_error(playbook, tactic):
    playbook.add(tactic)
    playbook.add("Sort the imports.")
    save(stumble().fails("cargo fmt", "error: no such command"), "old", 2020)
    hardwon.reflect("logs", use_model=False)
    assert counts() == [(1, 1, 0, 0)]


def test_failures_without_a_time_are_on_neither_side(playbook):
    write_lines("logs/a.jsonl", in_every_format()["openai_messages"][0])
    learn_and_accept(playbook)
    assert counts() == [(0, 0, 0, 0)]
    assert "Not counted: 1 occurrence" in run("status").stdout


def test_a_lesson_that_is_not_live_is_not_counted():
    save(stumble(), "old", 2020)
    hardwon.reflect("logs", learn=True, use_model=False)
    assert counts() == []


@pytest.fixture
def shop(monkeypatch):
    files = {
        "web/src/cart.ts": "",
        "web/package.json": '{"scripts": {"test:unit": "jest"}}',
        "Makefile": "lint check: deps\n\truff\n",
        "scripts/seed.sh": "",
        **{f"tools/{program}": "" for program in ("make", "pnpm", "python")},
        ".venv/bin/pytest": "",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setenv("PATH", str(Path("tools").absolute()))


GONE = {
    "Run `scripts/setup.sh` first.": "scripts/setup.sh",
    "Prices are in src/prices.ts, as cents.": "src/prices.ts",
    "Never edit `schema.sql` by hand.": "schema.sql",
    "Fixtures live in `web/fixtures/`.": "web/fixtures/",
    "Use `./gradlew test --offline`.": "./gradlew",
    "Run `frobnicate` before a commit.": "frobnicate",
    "Use `yarn test`, not `pnpm test`.": "yarn",
    "Run `make generate` first.": "make generate",
    "Use `pnpm run e2e`.": "pnpm run e2e",
    "Run `python scripts/old.py` first.": "scripts/old.py",
}
STILL_GOOD = [
    "Run `./scripts/seed.sh`, and then `make check`.",
    "The cart is in `src/cart.ts`; see `cart.ts` and `web/`.",
    "Use `pnpm run test:unit`, not `npm test`: `npm` is not installed.",
    '`npm test` failed with "npm: not found". `pnpm test` worked instead.',
    "Never run `yarn install`. There is no `setup.py`, and `tox.ini` was removed.",
    "Run `pytest -x` after `source .venv/bin/activate`.",
    "Use `os.path`, `import json` and `origin/main`, as Node.js and https://example.com/a/b.html say.",
    "The build writes `dist/app.js`. Keep `/etc/shop.ini`, `~/shop.toml` and `tests/*.py`.",
    "Use `pnpm test`, never `yarn test`. Never commit `secrets/key.json`.",
    "The bundle goes to dist/app.js, and coverage is written to `reports/`.",
]


def test_status_offers_to_retire_a_lesson_that_names_what_is_gone(playbook, shop):
    ids = {tactic: playbook.add(tactic).id for tactic in [*GONE, *STILL_GOOD]}
    stale = run_json("status")["stale"]
    assert {row["tactic"]: row["reason"].split("`")[1] for row in stale} == GONE
    command = f"hardwon playbook remove {ids['Run `scripts/setup.sh` first.']}"
    run("report", "--out", "page.html")
    assert command in run("status").stdout
    assert command in Path("page.html").read_text()
    run(*command.split()[1:])
    assert len(run_json("status")["stale"]) == len(GONE) - 1


def test_a_correction_is_kept_when_the_command_that_the_user_did_not_want_is_gone(playbook, shop):
    save(Claude().runs("npm install dayjs").user("No, use pnpm here."), "old", 2020)
    learn_and_accept(playbook)
    assert "`npm install dayjs`" in playbook.lessons()[0].tactic
    assert run_json("status")["stale"] == []


@pytest.mark.parametrize(("days", "offered"), [(None, False), (3, False), (20, True)])
def test_a_lesson_is_never_recalled_only_if_others_were_for_a_while(playbook, days, offered):
    used, unused = playbook.add("Sort the imports."), playbook.add("Water the plants.")
    playbook.add("Be brief.", always=True)
    if days:
        note_given(playbook.state, [used.id])
        os.utime(playbook.state / "hooks/recalled" / used.id, (time.time() + days * DAY,) * 2)
    assert [row["lesson"] for row in run_json("status")["stale"]] == [unused.id] * offered
