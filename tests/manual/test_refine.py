"""The guide to `refine`. The scripted model repeats the replies of the page's real run."""

from manual.reader import following
from support.projects import write
from support.server import in_turn


def test_a_critic_a_check_and_both_together(server, monkeypatch):
    write({"task.txt": "Describe a travel pillow."})
    with following("docs/guides/refine.md") as page:
        server.reply = in_turn("It is soft.", "APPROVED")
        assert page.run("--critic").stdout == "It is soft.\n"

        server.reply = in_turn("soft " * 51, "It is small.")
        assert page.run("@task.txt").stdout == "It is small.\n"
        assert "At most 50 words." in server.seen[-1].last

        monkeypatch.setenv("HARDWON_MODEL", "openai:scripted")
        review = page.text.partition("Round 2 approved: ")[2].partition("\n")[0]
        server.reply = in_turn("It is soft.", "The travel pillow's cover is washable.", f"{review}\nAPPROVED")
