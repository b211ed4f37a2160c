"""What a coding agent's hook event says about a tool call, and which lessons are about that call."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hardwon.core.coding_agents import CodingAgent
from hardwon.core.commands import invocations, only_reads
from hardwon.core.cues import Cues, Errors, error_lines

if TYPE_CHECKING:
    from hardwon.core.data import Json
    from hardwon.store.mentions import Mention

TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "AfterTool")
"""The events about a tool call at which an agent passes a hook's text on to its model."""
_MAX_NAMES = 24


class ToolEvent(NamedTuple):
    """A tool call that is about to run, or has just ended."""

    names: list[str]
    """The names of the commands that it runs. Only a shell call has any."""
    errors: list[str]
    """The lines of its output that may state an error."""

    @classmethod
    def read(cls, event: "dict[str, Json]", agent: CodingAgent) -> "ToolEvent":
        """Read an event. An error that `cat` or a tool for reading shows is only a quotation."""
        arguments, response = event.get("tool_input"), event.get("tool_response")
        is_shell = event.get("tool_name") == agent.shell_tool and isinstance(arguments, dict)
        commands = invocations(_text_of(arguments.get("command"))) if is_shell and arguments else []
        names = list(dict.fromkeys(name for command in commands for name in command))[:_MAX_NAMES]
        error = _text_of(event.get("error") or (isinstance(response, dict) and response.get("error")))
        if event.get("is_interrupt") or not (response or error) or not (is_shell or error):
            return cls(names, [])
        output = f"{_text_of(response)}\n{error}"
        failed = bool(error or re.search(r"(?m)^Exit [Cc]ode:? [1-9]", output[:200] + output[-200:]))
        if commands and not failed and all(map(only_reads, commands)):
            output = _own_complaints(output, [command[0] for command in commands])
        return cls(names, error_lines(output))

    def lessons(self, state: Path, playbook: str) -> "list[Mention]":
        """Return the live lessons that name its error, and then those that name its command most closely."""
        if not self.names and not self.errors:
            return []
        from hardwon.store.database import Database
        from hardwon.store.mentions import Mentions

        mentions, errors = Mentions(Database(state), playbook), Errors(self.errors)
        by_error = [
            mention
            for mention in mentions.of_error(self.errors, errors.names)
            if Cues(mention.tactic, mention.when).names(errors)
        ]
        candidates = {mention.id: mention for name in self.names for mention in mentions.of_command(name)}
        named = {
            id: name
            for id, mention in candidates.items()
            if (name := Cues(mention.tactic, mention.when).command_among(self.names))
        }
        by_command = [candidates[id] for id in sorted(named, key=lambda id: -named[id].count(" "))]
        return list({mention.id: mention for mention in (*by_error, *by_command)}.values())


def _own_complaints(output: str, programs: list[str]) -> str:
    """Return the lines in which a program or its shell reports an error of its own.

    Not every agent tells the exit code, but such a line starts with the name of the program or the shell.
    """
    speakers = {*programs, "bash", "sh", "zsh", *(["fatal"] if "git" in programs else [])}
    lines = (line.removeprefix("Output: ") for line in output[-2000:].splitlines())  # Gemini CLI's label
    return "\n".join(
        line
        for line in lines
        if re.split(r":(?:\d+:)? ", line)[0].rpartition("/")[2] in speakers and ": " in line
    )


def _text_of(value: "Json") -> str:
    """Return the text of a command, a result or an error, in any of the agents' shapes."""
    if isinstance(value, dict):
        fields = ("llmContent", "stdout", "stderr", "output", "text", "message")
        value = [value[field] for field in fields if field in value]
    if isinstance(value, list):
        return "\n".join(map(_text_of, value))
    return value if isinstance(value, str) else ""
