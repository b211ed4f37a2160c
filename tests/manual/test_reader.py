"""Every page with a shell block is followed by a test, and a page that is wrong fails its test."""

import re
from pathlib import Path

import pytest
from manual.reader import ROOT, Page, commands_in

NOT_RUN = {"docs/benchmarks.md": "Its commands measure for minutes or hours, most of them on real models."}


def test_every_page_with_a_shell_block_is_followed_or_listed():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]
    with_commands = [page for page in pages if any(commands_in(page.read_text("utf-8")))]
    tests = "".join(file.read_text("utf-8") for file in Path(__file__).parent.glob("test_*.py"))
    followed = set(re.findall(r'with following\("(.*?)"\)', tests))
    assert sorted(page.relative_to(ROOT).as_posix() for page in with_commands) == sorted(
        [*followed, *NOT_RUN]
    )


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("sh\nhardwon playbook lisst", "No such command"),
        ("sh\nhardwon playbook lisst | cat", "No such command"),
        ("console\n$ echo 12 cases\n13 cases", "The page shows:\n *13 cases"),
        ("sh\ntrue", "Skip this command with a reason"),
        ("sh\necho http://localhost:8000", "Replace the address"),
    ],
)
def test_a_page_that_is_wrong_fails(block, complaint):
    with pytest.raises(AssertionError, match=complaint):
        Page(f"```{block}\n```").run_rest()


def test_an_id_on_the_page_stands_for_the_one_that_was_printed(playbook):
    playbook.add("Be brief.")
    page = Page(
        "```console\n$ hardwon playbook list\nL0123456789ab ... Be brief.\n$ hardwon playbook show L0123\n```"
    )
    assert "Be brief." in page.run("show").stdout
