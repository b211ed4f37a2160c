"""The command line: one file per command, and the only code that prints."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["hook"] and len(arguments) == 2 and not arguments[1].startswith("-"):
        from hardwon.cli.quick_hook import answer

        answer(arguments[1], {})
    else:
        from hardwon.cli.commands import main as commands

        commands()
