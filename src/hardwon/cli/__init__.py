"""The command line: one file per command, and the only code that prints."""

import gc
import sys


def main() -> None:
    """Run the command line. A plain call of `hook` bypasses click, which is slow to load."""
    command, agent, *flags = [*sys.argv[1:], "", ""][: max(2, len(sys.argv) - 1)]
    plain = len(flags) % 2 == 0 and {*flags[::2]} <= {"--state", "--playbook", "--only"}
    if command == "hook" and agent[:1].isalpha() and plain:
        gc.disable()  # Collecting, as modules load and at the exit, would take a tenth of the hook's time.
        from hardwon.cli.quick_hook import answer

        answer(agent, {flag[2:]: value for flag, value in zip(flags[::2], flags[1::2], strict=True)})
        gc.freeze()
    else:
        from hardwon.cli.commands import main as commands

        commands()
