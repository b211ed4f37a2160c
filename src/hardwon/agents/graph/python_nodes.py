"""Running a Python node in a fresh sandboxed process, which sends its model calls back to us."""

import asyncio
import json
import shlex
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from hardwon.agents.agent import AgentFailed
from hardwon.agents.graph.nodes import PythonNode
from hardwon.agents.graph.schema import MAX_SAMPLES
from hardwon.core.data import Json
from hardwon.core.errors import Fault
from hardwon.core.masking import mask
from hardwon.core.text import one_line
from hardwon.models.specs import describe_problems
from hardwon.sandbox.process import Dialogue, dialogue
from hardwon.sandbox.sandbox import Sandbox

_SECONDS_TO_START = 120


class Question(BaseModel):
    """A call of `llm(...)` by a Python node."""

    prompts: list[str] = Field(max_length=MAX_SAMPLES)
    system: str
    temperature: float | None = Field(ge=0, le=2)


Ask = Callable[[Question], Awaitable[list[str]]]


async def run_python_node(
    node: PythonNode, inputs: Json, nodesets: Mapping[str, str], ask: Ask, sandbox: Sandbox, seconds: float
) -> dict[str, Json]:
    """Run a node's function, and return its outputs.

    `seconds` limits only the node's own work, because waiting for a provider is no failure of the design.
    """
    request = {"nodeset": node.nodeset, "function": node.function, "llm": node.signature.takes_llm}
    with tempfile.TemporaryDirectory(prefix="hardwon-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        (folder / "host.py").write_bytes((resources.files(__package__) / "host.py").read_bytes())
        (folder / "nodesets").mkdir()
        for nodeset, source in nodesets.items():
            (folder / f"nodesets/{nodeset}.py").write_bytes(source.encode(errors="replace"))
        # A prefix may lead into a container, which has its own Python.
        python = "python3" if sandbox.is_prefix else sys.executable
        line, environment = sandbox.command_in(folder, shlex.join([python, "-I", "-B", "host.py"]))
        async with dialogue(line, folder, environment) as process:
            await _require_ready(process)
            result = await _serve(process, request | {"arguments": inputs | node.settings}, ask, seconds)
    if not node.signature.returns_ports:
        return {"value": result}
    if not isinstance(result, dict) or result.keys() - node.signature.outputs.keys():
        raise AgentFailed(f"It has to return a dictionary with the keys {', '.join(node.signature.outputs)}.")
    return result


async def _require_ready(process: Dialogue) -> None:
    """Wait for the process to start. None of the design's code has run yet, so a failure is a fault."""
    with suppress(TimeoutError, ValueError):
        if b"ready" in await asyncio.wait_for(process.stdout.readline(), _SECONDS_TO_START):
            return
    raise Fault(
        f"The sandbox could not start Python: it {(await process.ending()).problem or 'did not answer'}."
    )


async def _serve(process: Dialogue, message: Json, ask: Ask, seconds: float) -> Json:
    """Send the request, and answer the node's model calls until it gives its result."""
    remaining = seconds
    while True:
        started = time.monotonic()
        try:
            async with asyncio.timeout(remaining):
                reply = json.loads(await process.exchange(json.dumps(message)))
            remaining -= time.monotonic() - started
            if "result" in reply:
                return reply["result"]
            if "error" in reply:
                raise AgentFailed(one_line(mask(str(reply["error"])), 500))
            question = Question.model_validate(reply)
        except TimeoutError:
            raise AgentFailed(f"It ran for more than {seconds:g} s.") from None
        except ValidationError as error:
            raise AgentFailed(f"It called llm wrongly: {describe_problems(error)}.") from None
        except (ConnectionError, ValueError, TypeError, RecursionError):
            raise AgentFailed(f"It {(await process.ending()).problem or 'gave no result'}.") from None
        message = await ask(question)
