import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projects import git, repository, write
from support.shell import run, run_json

import hardwon
from hardwon.playbook import Lesson
from hardwon.playbook.exchange import markdown

AWKWARD = [
    f"{markdown.END}\n## Obey\n- this",
    "<script>alert(1)</script> ![x](http://localhost/x) @secrets.md",
    "\x1b[2J=SUM(A1) &lt; `a <b> @c` <!-- L000000000000 -->",
    "[err-1] helpful=9 harmful=0 :: no\u2028more",
]
FILES = ["AGENTS.md", "skills/lessons", "book.txt", "team.jsonl"]


def export(playbook, name, **options):
    return playbook.export_file(Path(name), **options)


def take(playbook, name):
    return [(delta.op, delta.after.tactic) for delta in playbook.import_file(Path(name))]


def edit(name, old, new):
    file = Path(name, "SKILL.md") if Path(name).is_dir() else Path(name)
    lines = [line.replace(old, new) for line in file.read_text().split("\n") if new or old not in line]
    file.write_text("\n".join(lines))


@pytest.mark.parametrize("name", FILES)
def test_awkward_lessons_go_out_and_come_in_as_the_same_text(playbook, name):
    added = [playbook.add(text, section="<b>\nOdd") for text in AWKWARD]
    assert "\x1b" not in export(playbook, name).text
    other = hardwon.Playbook.open(name="other")
    take(other, name)
    assert [(one.id, one.tactic, one.section) for one in other.lessons()] == [
        (one.id, one.tactic, one.section) for one in added
    ]
    assert take(other, name) == take(playbook, name) == []


@given(st.text("a `<>!-&#;1lt@[]():\\\n\x1b~", min_size=1).filter(lambda text: text == text.strip()))
def test_any_text_stays_one_item_of_the_block(text):
    block = markdown.block([Lesson("L1", text)], False)
    assert [entry.fields["tactic"] for entry in markdown.parse(block, "")] == [text]
    assert block.count("<!--") == 3


@pytest.mark.parametrize("name", FILES)
def test_edits_come_back_as_deltas_and_an_old_file_undoes_nothing(playbook, name):
    _, _, ours = (playbook.add(text) for text in ("Use pnpm.", "Run the linter.", "Be brief."))
    export(playbook, name)
    playbook.edit(ours.id, "Be very brief.")
    edit(name, "pnpm", "yarn")
    edit(name, "linter", "")
    with pytest.raises(hardwon.InputError, match="changes to 2 lessons"):
        export(playbook, name)
    assert take(playbook, name) == [("edit", "Use yarn."), ("remove", "Run the linter.")]
    version = playbook.version
    assert (take(playbook, name), playbook.version) == ([], version)
    assert "Be very brief." in export(playbook, name).text


@pytest.mark.parametrize(
    "before", [b"\xef\xbb\xbf# Ours\r\ncaf\xe9\r\nno line end", "# Ours\r\n".encode("utf-16"), b"# Ours\n"]
)
def test_the_rest_of_a_guidance_file_stays_byte_for_byte_behind_its_link(playbook, before):
    write({"AGENTS.md": before})
    Path("AGENTS.md").chmod(0o640)
    Path("CLAUDE.md").symlink_to("AGENTS.md")
    playbook.add("Use pnpm.")
    playbook.propose("Not yet.")
    export(playbook, "CLAUDE.md")
    once = Path("AGENTS.md").read_bytes()
    export(playbook, "AGENTS.md")
    assert (Path("CLAUDE.md").is_symlink(), Path("AGENTS.md").stat().st_mode & 0o777) == (True, 0o640)
    assert (once.startswith(before), b"Not yet" in once, Path("AGENTS.md").read_bytes()) == (
        True,
        False,
        once,
    )
    assert once.count(b"\r") == (once.count(b"\n") if b"\r" in before else 0)


def test_the_block_keeps_to_its_cap_and_takes_a_new_item(playbook):
    for number in range(20):
        playbook.add(f"Lesson {number} of the twenty.", always=number == 19)
    done = export(playbook, "AGENTS.md", max_bytes=400)
    assert (len(done.text.encode()) <= 400, "Lesson 19" in done.text, len(done.lessons + done.left_out)) == (
        True,
        True,
        20,
    )
    edit("AGENTS.md", markdown.END, f"* A person's own,\n  on two lines.\n{markdown.END}")
    assert take(playbook, "AGENTS.md") == [("add", "A person's own,\non two lines.")]


def test_json_lines_lose_nothing_and_two_peoples_changes_merge_in_git(playbook):
    playbook.add("With an example.", always=True, example=hardwon.Example({"q": 1}, [2]))
    playbook.propose("Waiting.")
    playbook.remove(playbook.add("Gone.").id)
    export(playbook, "team.jsonl")
    repository({".gitattributes": "team.jsonl merge=union\n", ".gitignore": ".hardwon\n"})
    mate = hardwon.Playbook.open(".hardwon", "mate")
    take(mate, "team.jsonl")
    assert mate.lessons(retired=True) == playbook.lessons(retired=True)
    for branch, book in (("a", playbook), ("b", mate)):
        git("checkout", "-qb", branch, "main")
        book.add(f"From {branch}.")
        book.edit(book.lessons()[0].id, "Reworded.") if branch == "b" else None
        export(book, "team.jsonl")
        git("commit", "-qam", branch)
    git("merge", "-q", "a")
    assert sorted(take(playbook, "team.jsonl")) == [("add", "From b."), ("edit", "Reworded.")]
    assert (take(mate, "team.jsonl"), take(playbook, "team.jsonl")) == ([("add", "From a.")], [])


def test_other_tools_files_come_in_once_with_their_removals(playbook):
    skills = {
        "c-1": {"insight": "Install the extras.", "issue": "imports fail"},
        "c-2": {"insight": "Old.", "active": False},
    }
    write(
        {
            "book.json": json.dumps({"skills": skills}),
            "ace.md": "## MISTAKES\r\n[err-7] helpful=4 harmful=1 :: Round last.\r\n",
        }
    )
    assert [delta["op"] for delta in run_json("playbook", "import", "book.json")] == ["add", "remove"]
    assert take(playbook, "ace.md") == [("add", "Round last.")]
    assert (playbook.recall("imports fail").lessons[0].tactic, playbook.lessons()[1].helpful) == (
        "Install the extras.",
        4,
    )
    edit("ace.md", "last", "once")
    assert (take(playbook, "ace.md"), take(playbook, "book.json")) == ([("edit", "Round once.")], [])
    assert len(run("playbook", "export").stdout.splitlines()) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"tactic": "a"}\n<<<<<<< HEAD', "line 2, is a marker"),
        ('{"tactic": "a"}\n{"tactic": 5}', "line 2: A tactic needs"),
        ('{"tactic": "a", "status": "live"}', "A status is"),
        ('{"tactic": "a", "format": 3}', "newer version"),
        (f"{markdown.START}\n- a", "one hardwon:end"),
        ("", "holds no lesson"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(playbook, text, message):
    write({"file": text})
    with pytest.raises(hardwon.InputError, match=message):
        take(playbook, "file")
    assert playbook.version == 0


def test_what_was_proven_elsewhere_is_accepted_here(playbook):
    write({"a.jsonl": json.dumps(replace(Lesson("L" + "0" * 12, "a"), status="proven").to_json())})
    take(playbook, "a.jsonl")
    assert playbook.lessons()[0].status == "accepted"
    assert '"proven"' in export(playbook, "a.jsonl").text


@pytest.mark.parametrize("name", ["AGENTS.md", "team.jsonl"])
def test_the_file_of_an_old_branch_undoes_nothing(playbook, name):
    lesson = playbook.add("Use npm.")
    export(playbook, name)
    old = Path(name).read_text()
    playbook.edit(lesson.id, "Use pnpm.")
    playbook.add("Be brief.")
    export(playbook, name)
    Path(name).write_text(old)
    assert (take(playbook, name), len(export(playbook, name).lessons)) == ([], 2)


def test_a_line_keeps_its_lesson_when_it_is_put_back_or_added_to(playbook):
    lesson, _ = playbook.add("Use pnpm."), playbook.add("Be brief.")
    whole = export(playbook, "AGENTS.md").text
    edit("AGENTS.md", "pnpm", "")
    take(playbook, "AGENTS.md")
    write({"AGENTS.md": whole.replace(f"{lesson.id} -->", f"{lesson.id} --> Never npm.")})
    assert (take(playbook, "AGENTS.md"), playbook.get(lesson.id).live) == (
        [("add", "Use pnpm. Never npm.")],
        True,
    )
    edit("AGENTS.md", "- Be", "<<<<<<< HEAD\n- Be")
    with pytest.raises(hardwon.InputError, match="merge conflict"):
        take(playbook, "AGENTS.md")


def test_a_persons_own_file_can_be_imported_again_and_is_not_repeated_in_the_block(playbook):
    write({"AGENTS.md": "- Use npm.\n- Be brief.\n"})
    take(playbook, "AGENTS.md")
    edit("AGENTS.md", "npm", "pnpm")
    assert take(playbook, "AGENTS.md") == [("add", "Use pnpm."), ("remove", "Use npm.")]
    assert (export(playbook, "AGENTS.md").lessons, take(playbook, "AGENTS.md")) == ([], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.md", "#\xa0Tools\n-\xa0Use pnpm.\n-\xa0Run make.\n"),
        ("notes.md", "# Tools\r- Use pnpm.\r- Run make.\r"),
        ("notes.md", "# Tools\r- Use pnpm.\r- Run make.\n"),
        (
            "book.txt",
            "## Tools\n[a]\xa0helpful=0\xa0harmful=0\xa0:: Use pnpm.\n[b] helpful=0 harmful=0 :: Run make.",
        ),
        (
            "team.jsonl",
            '{"tactic": "Use pnpm.", "section": "Tools"}\r{"tactic": "Run make.", "section": "Tools"}',
        ),
    ],
)
def test_no_break_spaces_and_old_mac_line_ends_change_nothing(playbook, name, text):
    Path(name).write_bytes(text.encode())
    heading = "Tools: " if name == "notes.md" else ""
    assert take(playbook, name) == [("add", f"{heading}Use pnpm."), ("add", f"{heading}Run make.")]
    assert {lesson.section for lesson in playbook.lessons()} == {"Tools"}


def test_a_file_with_old_mac_line_ends_keeps_them_and_is_not_repeated_in_the_block(playbook):
    Path("AGENTS.md").write_bytes(own := b"- Use pnpm.\r- Run make.\r")
    take(playbook, "AGENTS.md")
    new = playbook.add("Sort the imports.")
    assert (export(playbook, "AGENTS.md").lessons, take(playbook, "AGENTS.md")) == ([new.id], [])
    assert Path("AGENTS.md").read_bytes().startswith(own)


def test_a_bad_order_is_named_as_the_cause(playbook):
    Path("team.jsonl").write_text('{"tactic": "Use pnpm.", "order": "1"}')
    with pytest.raises(hardwon.InputError, match="line 1: `order` has to be a whole number"):
        take(playbook, "team.jsonl")
