"""The questions of `hardwon playbook review`."""

from collections.abc import Sequence

import click

from hardwon.cli.lessons import say_lesson
from hardwon.cli.output import for_this_playbook, say
from hardwon.core.errors import InputError
from hardwon.playbook import Lesson, Playbook


def go_through(playbook: Playbook, proposed: Sequence[Lesson]) -> None:
    """Ask about each proposed lesson. Each answer is stored at once, so leaving midway loses nothing."""
    for number, lesson in enumerate(proposed, 1):
        say(f"\n{number} of {len(proposed)}")
        say_lesson(playbook, lesson, as_json=False)
        try:
            if not _settle(playbook, lesson):
                return
        except click.Abort:
            raise KeyboardInterrupt from None


def _settle(playbook: Playbook, lesson: Lesson) -> bool:
    question = "[a]ccept, [e]dit, [r]emove, [s]kip or [q]uit"
    while True:
        choice = click.prompt(
            question, "s", type=click.Choice("aersq", case_sensitive=False), show_choices=False
        )
        try:
            if choice == "a":
                playbook.accept(lesson.id)
            elif choice == "e" and lesson.replaces is not None:
                say(for_this_playbook(f"Give the whole text with `hardwon playbook edit {lesson.id} @FILE`."))
                continue
            elif choice == "e":
                playbook.edit(lesson.id, click.prompt("New tactic"))
            elif choice == "r":
                playbook.remove(lesson.id)
        except InputError as error:
            say(str(error))
        else:
            return bool(choice != "q")
