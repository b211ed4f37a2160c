import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from support.projects import BROKEN, FIXED, SANDBOX, write, writes

from hardwon.connect.mcp import server_for
from hardwon.connect.mcp_listing import TOOLS
from hardwon.store.given import last_given

pytestmark = pytest.mark.slow


def test_the_official_client_recalls_proposes_reports_refines_and_solves(playbook, server):
    write({"calc.py": BROKEN})
    lesson, progress = playbook.add("Run pytest with -x."), []
    server.reply = lambda seen: "APPROVED" if "What to judge" in seen.text else "Sleep."
    flags = [*server.flags, "--sandbox", SANDBOX, "--worker", writes({"calc.py": FIXED})]
    program = StdioServerParameters(
        command=sys.executable, args=["-m", "hardwon", "mcp", *flags], env=dict(os.environ), cwd=Path.cwd()
    )

    async def note(done, total, message):
        progress.append(message)

    async def talk():
        async with Client(program) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments, progress_callback=note)
                return result.content[0].text if result.is_error else result.structured_content

            assert (await call("propose_lesson", tactic="Never run pytest."))["status"] == "proposed"
            assert (await call("recall", text="pytest"))["lessons"] == [
                {"id": lesson.id, "tactic": lesson.tactic}
            ]
            assert (await call("report_lesson", id=lesson.id, outcome="harmed"))["harmful"] == 1
            assert "has no lesson" in await call("report_lesson", id="L0000", outcome="helped")
            refined = await call("refine", task="A headline.", critic="cmd:touch ran")
            assert (refined["output"], refined["approved"]) == ("Sleep.", True)
            assert (await call("solve", task="Mend add.", check="grep + calc.py", difficulty="easy"))[
                "solved"
            ]

    asyncio.run(talk())
    assert "verify: The check passes." in progress
    assert (Path("ran").exists(), Path("calc.py").read_text(), playbook.get(lesson.id).live) == (
        False,
        BROKEN,
        True,
    )


def test_the_quick_list_of_tools_is_the_librarys(playbook):
    tools = asyncio.run(server_for(playbook, {}).list_tools())
    assert [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools] == TOOLS
    assert [tool.name for tool in tools if tool.annotations.read_only_hint] == ["recall"]


def test_the_greeting_and_the_list_need_no_library():
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}}
    messages = [("initialize", 1, greeting), ("notifications/initialized", None, {}), ("tools/list", 2, {})]
    given = "".join(
        json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})) + "\n"
        for method, id, params in messages
    )
    command = [sys.executable, "-X", "importtime", "-m", "hardwon", "mcp"]
    ended = subprocess.run(command, input=given, text=True, capture_output=True, check=True)
    first, second = (json.loads(line)["result"] for line in ended.stdout.splitlines())
    assert (first["protocolVersion"], second["tools"]) == ("2025-06-18", TOOLS)
    assert "pydantic" not in ended.stderr


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_library_takes_over_at_the_first_call(playbook, mode):
    lesson, strays = playbook.add("Run pytest with -x."), []
    program = StdioServerParameters(
        command=sys.executable, args=["-m", "hardwon", "mcp"], env=dict(os.environ), cwd=Path.cwd()
    )

    async def note(message):
        strays.append(message)

    async def talk():
        async with Client(program, mode=mode, message_handler=note) as client:
            before = await client.list_tools()
            result = await client.call_tool("recall", {"text": "pytest " * 50_000})
            return before.tools == (await client.list_tools()).tools, result.structured_content["guidance"]

    assert asyncio.run(talk()) == (True, str(playbook.recall("pytest")))
    assert (strays, list(last_given(playbook.state))) == ([], [lesson.id])


def test_the_client_gets_one_reply_to_each_request():
    greeting = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    }
    command = [sys.executable, "-m", "hardwon", "mcp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return "id" in message and json.loads(server.stdout.readline())

        assert send(id=1, method="initialize", params=greeting)["id"] == 1
        send(method="notifications/initialized")
        assert send(id=2, method="ping")["result"] == {}
        assert send(id=3, method="prompts/list") == {"jsonrpc": "2.0", "id": 3, "result": {"prompts": []}}
        assert (server.communicate()[0], server.returncode) == ("", 0)


@pytest.mark.parametrize(("role", "is_refused"), [("planner", False), ("critc", True)])
def test_a_tool_passes_over_the_other_tools_roles_and_refuses_a_mistyped_one(
    playbook, server, role, is_refused
):
    server.reply = lambda seen: "APPROVED"
    options = server.options | {"roles": [f"{role}=openai:other"]}

    async def refine():
        async with Client(server_for(playbook, options)) as client:
            return await client.call_tool("refine", {"task": "A headline."})

    result = asyncio.run(refine())
    assert (result.is_error, role in result.content[0].text) == (is_refused, is_refused)
