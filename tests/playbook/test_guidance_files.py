"""Guidance files as people write them: what becomes a lesson, and how lessons are written back."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.projects import write
from support.shell import run, run_json

import hardwon
from hardwon.playbook import Lesson
from hardwon.playbook.exchange import markdown
from hardwon.playbook.exchange.passages import Document

SAMPLES = Path(__file__).parent / "guidance"
YAML = "```yaml\nservices:\n  web:\n    port: 8080\n```"
LONG = "word " * 120 + "end."

SHAPES = {
    "a lead-in": ("Never:\n\n- a\n- b\n\nRun make.", ["Never: a", "Never: b", "Run make."]),
    "a lead-in with a full stop": ("Do none of these.\n- a", ["Do none of these.", "Do none of these. a"]),
    "a lead-in without a colon": ("Forbidden\n* a", ["Forbidden: a"]),
    "a wrapped lead-in": ("Never do\nthese:\n+ a", ["Never do these: a"]),
    "a lead-in and its reason": ("Never:\n\nIt broke.\n\n- a", ["Never: It broke.", "Never: It broke. a"]),
    "a lead-in of paragraphs": ("Never:\n\nPush.\n\nMerge.", ["Never:\n\nPush.\n\nMerge."]),
    "words for a colon": ("Never do the following.\n\nPush.", ["Never do the following.\n\nPush."]),
    "words for a colon in an item": ("- **Avoid these**\n- Push.", ["**Avoid these**: Push."]),
    "words that point back": ("We generate these.\n\nRun make.", ["We generate these.", "Run make."]),
    "a lead-in of lead-ins": (
        "Never:\n\nIn git:\n- a\n\nIn SQL:\n- b\n\nRun make.",
        ["Never: In git: a", "Never: In SQL: b", "Run make."],
    ),
    "a lead-in of headings": (
        "## A\nNever:\n### B\n- a\n### C\n- b\n## D\nc",
        ["A > Never > B: a", "A > Never > C: b", "D: c"],
    ),
    "a lead-in of a tag": ("Never:\n<details>\n\n- a\n</details>\n\nb", ["Never: a", "b"]),
    "anchors and unclosed tags": (
        '## Never\n<hard>\n- a\n\n<a id="b">\n<br/>\n\n## Do\nb',
        ["Never > hard: a", "Do: b"],
    ),
    "bold labels": ("**Don't**\n\nIn git:\n- a\n\n**Do**\n- b", ["**Don't**: In git: a", "**Do**: b"]),
    "bold labels under a bold label": (
        "**No**\n\n**Git**\n- a\n\n**SQL**\n- b",
        ["**No**: **Git**: a", "**No**: **SQL**: b"],
    ),
    "bold sentences": (
        "**Never push.**\n\n**Be brief**\n\n**Ask**",
        ["**Never push.**", "**Be brief**", "**Ask**"],
    ),
    "no blank lines": ("Do:\n- a\n❌ **Don't:**\n- b", ["Do: a", "❌ **Don't:** b"]),
    "an item wrapped without indentation": ("- Use the\nAPI client.\n- b", ["Use the\nAPI client.", "b"]),
    "an item as a lead-in": ("- Never:\n- a\n- Always:\n- b", ["Never: a", "Always: b"]),
    "a nested list": ("- Never:\n  - a\n    - b\n- c", ["Never:\n- a\n  - b", "c"]),
    "a list nested with tabs": ("- Never:\n\t- a", ["Never:\n  - a"]),
    "a list nested too little": ("1. Never:\n  - a\n  - b\n2. c", ["Never:\n- a\n- b", "c"]),
    "a long nested list": (f"- Never\n  - {LONG}\n  - b {LONG}", [f"Never: {LONG}", f"Never: b {LONG}"]),
    "steps": ("To ship:\n1. a\n2. b\n   c", ["To ship:\n1. a\n2. b\n   c"]),
    "long steps": (f"# Ship\n1. {LONG}\n2. {LONG}", [f"Ship:\n1. {LONG}", f"Ship:\n2. {LONG}"]),
    "numbered rules": ("# Rules\n 9. a\n10. b\n", ["a", "b"]),
    "other bullets": ("Never:\n• a\n• b", ["Never:\n• a\n• b"]),
    "headings": (
        "# Never\n## Git ##\n- a\n## SQL:\nb\n# Do\nc",
        ["Never > Git: a", "Never > SQL: b", "Do: c"],
    ),
    "headings that say nothing": ("# CLAUDE.md\n## Project rules\n- a\n## ❌\n- b", ["a", "❌: b"]),
    "underlined headings": ("Never\n=====\nGit\n---\n- a", ["Never > Git: a"]),
    "a rule under a sentence": ("Run make.\n---\nBe brief.", ["Run make.", "Be brief."]),
    "a rule ends a lead-in": ("Never:\n- a\n\n***\n- b", ["Never: a", "b"]),
    "a table": ("Avoid:\n\na | b\n--|--\n1 | 2", ["Avoid:\n\na | b\n--|--\n1 | 2"]),
    "a quote": ("## Myths\n> It is\n> safe.", ["Myths: It is\nsafe."]),
    "a list in a quote": ("> Never:\n> - a", ["Never:\n- a"]),
    "a quote as a lead-in": ("> Never:\n\n- a\n- b", ["Never: a", "Never: b"]),
    "an alert as a lead-in": ("> [!CAUTION]\n> Never:\n- a", ["[!CAUTION] Never: a"]),
    "a quoted label after a lead-in": ("Never say:\n> **Done**", ["Never say:\n\n> **Done**"]),
    "a quote after a lead-in": ("Never say:\n> Done.", ["Never say:\n\n> Done."]),
    "good and bad code": (
        "**Bad:**\n```\na\n```\n**Good:**\n```\nb\n```\nRun make.",
        ["**Bad:**\n\n```\na\n```", "**Good:**\n\n```\nb\n```", "Run make."],
    ),
    "code in an item": ("10. Use:\n" + re.sub("(?m)^", "    ", YAML), [f"Use:\n{YAML}"]),
    "unindented code after an item": (f"- Use:\n{YAML}\n- b", [f"Use:\n{YAML}", "b"]),
    "indented code": ("# Run\n\n    if a:\n        b", ["Run:\n```\nif a:\n    b\n```"]),
    "markup in code": (code := "````md\n# a  \n```\n\t- &lt;\n<!-- b -->\n@c.md\n````", [code]),
    "markup in a code span": ("Write `<!-- a -->` and `&lt;`.", ["Write `<!-- a -->` and `&lt;`."]),
    "comments": (
        "Never:\n<!-- x -->\n- a <!-- y -->\n<!--\n- old\n\n-->\n- b\n  <!-- License -->\n\n[//]: # (z)",
        ["Never: a", "Never: b"],
    ),
    "text after a comment": ("<!-- x --> Run make.", ["Run make."]),
    "an item that starts like an example": ("- a\n  - Example: b -> c", ["a\n- Example: b -> c"]),
    "tags": ("<never>\n- a\n## Git\n- b\n</never>\n- c", ["never: a", "never > Git: b", "c"]),
    "folded text": ("<details>\n<summary><b>Avoid</b></summary>\n\n- a\n</details>\n\nb", ["Avoid: a", "b"]),
    "layout": ('<div align="center">\n<img src="a.png">\n<h2>Avoid</h2>\n</div>\n\n- a', ["Avoid: a"]),
    "front matter": ("---\nname: x\n---\n- a", ["a"]),
    "front matter with paths": ('---\npaths:\n  - "a/*.ts"\n  - b/**\n---\n- a', ["For `a/*.ts, b/**`: a"]),
    "rules that are no front matter": ("---\nRun make.\n\n---\n- a", ["Run make.", "a"]),
    "includes": ("@AGENTS.md\nRun make.\n\n- @~/my/rules\n\nSee @a.md too.", ["Run make.", "See @a.md too."]),
    "names that are no includes": ("Never use:\n- @ts-ignore", ["Never use: @ts-ignore"]),
    "a link's definition": ("[docs]: docs/a.md", ["[docs]: docs/a.md"]),
    "Japanese": ("##\u3000禁止\n以下は行わない：\n- 削除", ["禁止: 以下は行わない： 削除"]),
    "French": ("À éviter\xa0:\n- a", ["À éviter : a"]),
    "Arabic": ("## ممنوع\n- حذف", ["ممنوع: حذف"]),
}


def tactics(playbook):
    return [lesson.tactic for lesson in playbook.lessons()]


def take(playbook, name):
    notes = []
    playbook.import_file(Path(name), on_note=notes.append)
    return "\n".join(notes)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_passage_keeps_what_gives_it_its_meaning(shape):
    text, expected = SHAPES[shape]
    for line_end in ("\n", "\r\n"):
        assert [passage.tactic for passage in Document(text.replace("\n", line_end)).passages] == expected


def test_a_long_lead_in_is_a_lesson_and_lends_its_first_and_last_sentences():
    whole, item = Document(lead_in := f"Never do these. {LONG} They are:" + "\n- a").passages
    assert (whole.tactic, item.tactic) == (lead_in.removesuffix("\n- a"), "Never do these. … They are: a")


def test_a_prohibition_stays_one_wherever_it_is_shown():
    done = run("playbook", "import", SAMPLES / "prohibitions.md")
    assert done.stderr == "prohibitions.md, line 15: Left out a comment.\n"
    assert [(row["section"], row["tactic"]) for row in run_json("playbook", "list")] == [
        ("Rules", "Never do any of these: Commit directly to main."),
        ("Rules", never := "Never do any of these: Delete the migrations folder."),
        ("Avoid", "Avoid: Use `any` in TypeScript."),
        ("Build", "Build: Run make."),
    ]
    for command in (
        "list",
        "recall migrations",
        *(f"export --format {name}" for name in ("markdown", "ace")),
    ):
        assert never in run("playbook", *command.split()).stdout
    event = {"hook_event_name": "UserPromptSubmit", "prompt": "Tidy the migrations folder"}
    hook = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hardwon", "hook", "claude-code"],
        input=json.dumps(event),
        capture_output=True,
        text=True,
    )
    assert never in hook.stdout
    assert "markdown_it" not in hook.stderr


def test_code_in_the_text_of_an_ace_playbook_keeps_its_indentation(playbook):
    write({"book.txt": "[a] helpful=0 harmful=0 :: Use:\n" + re.sub("(?m)^", "  ", YAML)})
    take(playbook, "book.txt")
    assert tactics(playbook) == [f"Use:\n{YAML}"]


def test_code_is_unchanged_and_its_export_reads_well(playbook):
    take(playbook, SAMPLES / "indented_code.md")
    assert tactics(playbook) == [f"Services: Declare each service like this:\n\n{YAML}"]
    text = playbook.export_file(Path("AGENTS.md")).text
    assert [token.content for token in MarkdownIt().parse(text) if token.type == "fence"] == [YAML[8:-3]]
    assert "&#" not in text
    write({"AGENTS.md": text.replace("8080", "80")})
    [delta] = playbook.import_file(Path("AGENTS.md"))
    assert (delta.op, delta.after.tactic) == ("edit", delta.before.tactic.replace("8080", "80"))


@pytest.mark.parametrize(
    "text",
    [
        "```make\nall:\n\tcc <a.c> @b && echo '&lt;' <!-- L1 -->  \n\n# end\n```",
        "1. Do:\n   - this\n     ```html\n     <b>\n     ```\n2. See [the docs](https://example.com/a#b).",
        "a | b\n--|--\n1 | 2",
        "Never say:\n\n> Done.",
    ],
)
def test_a_lesson_of_several_lines_is_exported_as_it_is(text):
    exported = markdown.item(Lesson("L2", text))
    assert (
        re.sub(r"(?m)^[- ] ", "", exported).replace(" <!-- L2 -->", "").removeprefix("<!-- L2 -->\n") == text
    )


PIECES = [
    *(
        "a",
        " ",
        "\t",
        "\xa0",
        "\r",
        "\x1b",
        "\n",
        "\n",
        "\n\n",
        "\n  ",
        "\n    ",
        "\\",
        "|",
        "---",
        ":",
        "**",
    ),
    *("`", "```", "\n```\n", "\n~~~\n", "\n  ```\n", "\n    ```\n", "- ", "1. ", "> ", "#", "<!--", "-->"),
    *("<!-- L2 -->", "<b>", "![", "](", "x)", "&lt;", "&#10;", "- Example: a -> b", f"\n{markdown.END}\n"),
]
TEXTS = (
    st.lists(st.sampled_from(PIECES), max_size=14).map(lambda pieces: "".join(pieces).strip()).filter(bool)
)


@given(st.lists(TEXTS, min_size=1, max_size=8))
def test_any_lessons_come_back_from_an_export_and_bring_no_markup_to_life(texts):
    lessons = [Lesson(f"La{n}", text, example=hardwon.Example("q", "a")) for n, text in enumerate(texts)]
    block = markdown.block(lessons, examples=True)
    assert [entry.fields["tactic"] for entry in markdown.parse(block, "")] == texts
    assert not re.search("<b>|<img", MarkdownIt().render(block))


@given(st.lists(st.sampled_from([text for text, _ in SHAPES.values()]), max_size=5))
def test_no_word_of_a_file_is_dropped_in_silence(texts):
    text = "\n\n".join(f"{text}\n\nword{number}" for number, text in enumerate(texts))
    said = " ".join(passage.tactic for passage in Document(text).passages)
    assert all(f"word{number}" in said for number in range(len(texts)))


def test_what_a_person_writes_into_the_block_keeps_its_lead_in_and_changes_no_neighbour(playbook):
    playbook.add("Remember:")
    playbook.add("Be brief.")
    text = playbook.export_file(Path("AGENTS.md")).text.replace("- Remember", "Ask first.\n\n- Remember")
    write({"AGENTS.md": text.replace(markdown.END, f"Never:\n- Push.\n## Avoid\n- Globals.\n{markdown.END}")})
    assert take(playbook, "AGENTS.md") == ""
    assert tactics(playbook) == ["Remember:", "Be brief.", "Ask first.", "Never: Push.", "Avoid: Globals."]


def test_an_imported_file_is_not_repeated_in_its_block_and_new_text_around_it_is_named(playbook):
    write({"AGENTS.md": (SAMPLES / "prohibitions.md").read_text()})
    take(playbook, "AGENTS.md")
    assert (playbook.export_file(Path("AGENTS.md")).lessons, take(playbook, "AGENTS.md")) == ([], "")
    write({"AGENTS.md": Path("AGENTS.md").read_text() + "\n- New.\n"})
    assert take(playbook, "AGENTS.md") == "Left out: 1 passage of AGENTS.md outside the marked block."


def test_a_long_table_becomes_a_lesson_for_each_row(playbook):
    assert 'line 7: The table under "Error codes" is too long' in take(playbook, SAMPLES / "long_passage.md")
    assert (tactics(playbook)[0], len(tactics(playbook))) == ("Run the linter before a commit.", 56)
    assert (
        playbook.recall("E123")
        .lessons[0]
        .tactic.startswith("Error codes:\n| Code | What to do |\n|---|---|\n| E123 | Retry once")
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "Short.\n\n{}"),
        ("a.txt", "[a] helpful=0 harmful=0 :: Short.\n\n[b] helpful=0 harmful=0 :: {}"),
        ("a.jsonl", '{"tactic": "Short."}\n\n{"tactic": "{}"}'),
    ],
)
def test_a_passage_that_is_too_long_is_named_and_the_rest_is_imported(playbook, name, text):
    write({name: text.replace("{}", "Long" * 1001)})
    assert re.match(rf'{name}, line 3: Left out "LongLong.*4,004 characters', take(playbook, name))
    assert tactics(playbook) == ["Short."]


def test_an_edit_that_is_too_long_neither_retires_its_lesson_nor_is_overwritten(playbook):
    playbook.add("Short.")
    write({"AGENTS.md": playbook.export_file(Path("AGENTS.md")).text.replace("Short.", "Long" * 1001)})
    assert ("Left out" in take(playbook, "AGENTS.md"), tactics(playbook)) == (True, ["Short."])
    with pytest.raises(hardwon.InputError, match="changes to 1 lesson"):
        playbook.export_file(Path("AGENTS.md"))


def test_all_that_is_left_out_is_named_with_its_line(playbook):
    write({"a.md": "---\na: b\n---\n@AGENTS.md\n## Never push\n## Do\n- a\n\n<!-- unclosed\n\n- b"})
    assert take(playbook, "a.md").split("\n") == [
        "a.md, line 1: Left out the front matter.",
        "a.md, line 4: Left out @AGENTS.md, which includes another file. Import that one too.",
        'a.md, line 5: Left out the heading "Never push", which has nothing under it.',
        "a.md, line 9: Left out a comment that is never closed, and so hides all that follows it.",
    ]


def test_a_file_that_only_includes_another_says_which_to_import(playbook):
    write({"CLAUDE.md": "@AGENTS.md\n"})
    with pytest.raises(hardwon.InputError, match=r"holds no lesson.*@AGENTS\.md"):
        take(playbook, "CLAUDE.md")


@pytest.mark.parametrize(
    ("text", "encoding", "flags"),
    [
        ("Don’t touch the café’s “menu” – it’s generated.", "cp1252", []),
        ("Ж", "cp1251", ["--encoding", "cp1251"]),
    ],
)
def test_a_file_in_a_windows_encoding_is_read(playbook, text, encoding, flags):
    Path("CLAUDE.md").write_text(f"- {text}\n", encoding)
    run("playbook", "import", "CLAUDE.md", *flags)
    assert tactics(playbook) == [text]


@pytest.mark.parametrize("key", ["skills", "bullets"])
def test_an_invalid_skill_of_an_older_skillbook_does_not_go_live(playbook, key):
    skills = {"a": {"content": "Old.", "status": "invalid"}, "b": {"content": "New.", "helpful": 3}}
    write({"book.json": json.dumps({key: skills})})
    assert "1 lesson that book.json marks as removed or invalid" in take(playbook, "book.json")
    assert [(lesson.tactic, lesson.helpful) for lesson in playbook.lessons()] == [("New.", 3)]


def test_a_lead_in_leaves_an_audited_file_with_its_last_item():
    document = Document("Never:\n- a\n- b\n\nRun make.")
    assert document.without(document.passages[:1]) == "Never:\n- b\n\nRun make."
    assert document.without(document.passages[:2]) == "\nRun make."
