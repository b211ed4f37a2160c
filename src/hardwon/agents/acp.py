"""`acp:COMMAND`: a coding agent that speaks the Agent Client Protocol on its standard streams."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

from hardwon.agents.agent import AgentFailed, Reply, with_lessons
from hardwon.agents.editor.tools import lines_of
from hardwon.agents.permissions import reaches_outside
from hardwon.core.data import Input, Json
from hardwon.core.errors import Fault
from hardwon.core.masking import mask
from hardwon.core.text import one_line, well_formed
from hardwon.core.usage import Usage
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.process import Finished, dialogue, require_runnable

# Gemini CLI reads a file before it creates one, and takes every error of ours for a failure, even
# "not found". Its own reading knows that case, and stays in the session's folder. We still do its writing.
_READS_FOR_ITSELF = ("gemini-cli",)
# OpenCode ends its turn at a refusal, to hear what the user wants instead.
_GO_ON = "That call was refused. Carry on without it, inside your working folder and without the network."
_MAX_REMINDERS = 5


class AcpAgent:
    """An agent that speaks ACP. Each answer has its own process and session, so nothing carries over."""

    def __init__(self, command: str, timeout: float) -> None:
        self._command = command
        self._timeout = timeout

    async def answer(self, input: Input, guidance: Guidance, edit: str = "") -> Reply:
        """Answer one input. The command starts in the current folder, and its session in an empty one."""
        with tempfile.TemporaryDirectory(prefix="hardwon-") as name:
            folder = Path(name).resolve()
            return await self._turn(with_lessons(input, guidance, edit), _Client(folder, folder), None, None)

    async def work(self, brief: str, copy: Copy) -> Reply:
        return await self._turn(brief, _Client(copy.path, copy.cwd), copy.cwd, copy.environment())

    async def _turn(
        self, prompt: str, client: "_Client", cwd: Path | None, env: Mapping[str, str] | None
    ) -> Reply:
        async with dialogue(self._command, cwd, env) as talk:
            connection = acp.connect_to_agent(cast(Any, client), talk.stdin, talk.stdout)
            try:
                async with asyncio.timeout(self._timeout):
                    return await _converse(connection, client, prompt)
            except TimeoutError:
                raise AgentFailed(f"The agent gave no answer within {self._timeout:g} s.") from None
            except acp.RequestError as error:  # Not logged in, out of quota, or its provider is down.
                said = one_line(mask(f"{error} {error.data or ''}"), 400)
                raise Fault(f"The agent reported an error: {said}") from error
            except (ConnectionError, ValueError):  # As a cause, our own pipe would pass for an outage.
                raise self._broken(await talk.ending(), started=client.started) from None
            finally:
                with contextlib.suppress(ConnectionError):
                    await connection.close()

    def _broken(self, finished: Finished, *, started: bool) -> Exception:
        require_runnable(self._command, finished)
        how = finished.problem or "broke off"
        return (
            AgentFailed(f"The agent {how}.")
            if started
            else Fault(f"The agent opened no ACP session: it {how}.")
        )


async def _converse(agent: Any, client: "_Client", prompt: str) -> Reply:
    if await _initialize(agent, offer_reading=True) in _READS_FOR_ITSELF:
        await _initialize(agent, offer_reading=False)
    session = await agent.new_session(cwd=str(client.cwd), mcp_servers=[])
    client.started = True
    turns: list[schema.Usage] = []
    for message in (prompt, *[_GO_ON] * _MAX_REMINDERS):
        client.last_asked = {}
        text = schema.TextContentBlock(type="text", text=well_formed(message))
        response = await agent.prompt(session_id=session.session_id, prompt=[text])
        turns += [response.usage] if response.usage else []
        usage, said = _usage(turns, client.cost), "".join(client.said).strip()
        if response.stop_reason != "end_turn":
            reason = response.stop_reason
            raise AgentFailed(f"The agent stopped before it had finished: {reason}.", usage=usage)
        if said or not client.last_asked.get("refused"):
            return Reply(said, client.steps, usage)
    raise AgentFailed("The agent kept asking to reach outside its folder, and gave no answer.", usage=usage)


async def _initialize(agent: Any, *, offer_reading: bool) -> str | None:
    """Tell the agent what it may ask of us, and return its name if it gives one."""
    files = schema.FileSystemCapabilities(read_text_file=offer_reading, write_text_file=True)
    capabilities = schema.ClientCapabilities(fs=files)
    info = (await agent.initialize(acp.PROTOCOL_VERSION, client_capabilities=capabilities)).agent_info
    return info.name if info else None


def _usage(turns: Sequence[schema.Usage], cost: float | None) -> Usage | None:
    """Add up the turns of one answer. `cost` is already that of the whole session."""
    if not turns and cost is None:
        return None
    return replace(sum(map(_tokens, turns), Usage()), calls=1, cost=cost)


def _tokens(used: schema.Usage) -> Usage:
    """Convert one turn's usage.

    The protocol does not say whether the input includes cached tokens, or the output includes thinking. So
    both are worked out from the total.
    """
    cached, stored = used.cached_read_tokens or 0, used.cached_write_tokens or 0
    read, written, thought = used.input_tokens, used.output_tokens, used.thought_tokens or 0
    beyond = used.total_tokens - read - written
    if cached + stored > read or (beyond >= cached + stored and beyond != thought):
        read, beyond = read + cached + stored, beyond - cached - stored
    if thought > written or beyond >= thought:
        written += thought
    return Usage(1, read, written, None, cached, stored, thought)


class _Client:
    """What the agent may ask of us."""

    def __init__(self, folder: Path, cwd: Path) -> None:
        self._folder = folder
        self._calls: dict[str, dict[str, Json]] = {}
        self.cwd = cwd
        self.started = False
        self.said: list[str] = []
        """The pieces of text that the agent has sent since its last tool call."""
        self.last_asked: dict[str, Json] = {}
        """The call of this turn for which it last asked permission."""
        self.cost: float | None = None

    @property
    def steps(self) -> list[Json]:
        return [
            {name: call.get(name) for name in ("title", "status", "refused")} for call in self._calls.values()
        ]

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if update.session_update == "agent_message_chunk":
            self.said.append(getattr(update.content, "text", ""))
        elif update.session_update in ("tool_call", "tool_call_update"):
            self.said = [] if update.session_update == "tool_call" else self.said
            self._noted(update)
        elif update.session_update == "usage_update" and update.cost and update.cost.currency == "USD":
            self.cost = update.cost.amount

    async def request_permission(
        self, session_id: str, tool_call: Any, options: list[Any], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Allow or refuse one call. It never allows always, after which the agent would stop asking."""
        call = self.last_asked = self._noted(tool_call)
        call["refused"] = reaches_outside(call, self._folder, self.cwd)
        wanted = "reject_once" if call["refused"] else "allow_once"
        chosen = next((option.option_id for option in options if option.kind == wanted), None)
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen)
        )

    async def read_text_file(
        self, session_id: str, path: str, line: int | None = None, limit: int | None = None, **_: Any
    ) -> schema.ReadTextFileResponse:
        if not (file := self._inside(path)).is_file():
            raise acp.RequestError.resource_not_found(path)
        lines = lines_of(file.read_bytes().decode(errors="replace"))
        return schema.ReadTextFileResponse(content="".join(lines[max(line or 1, 1) - 1 :][:limit]))

    async def write_text_file(self, session_id: str, path: str, content: str, **_: Any) -> None:
        (file := self._inside(path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(well_formed(content).encode())

    def _inside(self, path: str) -> Path:
        if not (real := Path(os.path.realpath(self.cwd / path))).is_relative_to(self._folder):
            raise acp.RequestError.invalid_params({"path": f"{path} is outside the work folder"})
        return real

    def _noted(self, update: Any) -> dict[str, Json]:
        """Add an update to what is known of its call, and return that. An update may hold only the id."""
        call = self._calls.setdefault(update.tool_call_id, {})
        call.update(update.model_dump(exclude_none=True, by_alias=False))
        return call
