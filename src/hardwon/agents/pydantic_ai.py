"""Running a user's pydantic-ai `Agent` with recalled lessons."""

import copy
from typing import Any, cast

import pydantic_ai
from pydantic_ai import messages
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.toolsets import FunctionToolset

from hardwon.agents.agent import Reply, prompt_for
from hardwon.core.chat import Tool
from hardwon.core.data import Input, Json
from hardwon.core.images import images_in
from hardwon.models.prices import counted
from hardwon.models.provider import as_messages, user_content
from hardwon.playbook.guidance import Guidance


async def run_agent(agent: AbstractAgent[Any, Any], input: Input, guidance: Guidance, edit: str) -> Reply:
    """Run an agent on one input, with the lessons and any edited instructions added to its own."""
    pydantic_ai.BANNER_ENABLED = False  # With it goes the version check, which would phone home.
    # Lessons go in as text: an earlier turn would switch off the agent's system prompt, and show
    # answers in a form that its output tool does not take.
    prompt = prompt_for(str(guidance), input, Guidance())
    turns = prompt.showing(images_in([example.input for example in guidance.examples])).turns
    # After a tool's result, the agent goes on without a new question.
    earlier, asked = (turns, None) if turns[-1].calls else (turns[:-1], user_content(turns[-1]))
    instructions = [text for text in (edit, prompt.varying, prompt.stable) if text]
    result = await agent.run(asked, message_history=as_messages(earlier), instructions=instructions)
    usage = counted(result.usage, result.usage.requests)
    return Reply(result.output, _steps(result.new_messages()), usage)


def without_instructions(agent: AbstractAgent[Any, Any], text: str) -> AbstractAgent[Any, Any]:
    """Return a copy of an agent that lacks `text`, so that an edit can take its place.

    `Agent.override` would drop the agent's other instructions too, so this reads two private attributes.
    """

    def differs(own: object) -> bool:
        return not isinstance(own, str) or own.strip() != text.strip()

    edited: Any = copy.copy(agent)
    given = getattr(agent, "_instructions", [])
    edited._instructions = [own for own in given if differs(getattr(own, "instruction", own))]
    edited._system_prompts = tuple(filter(differs, getattr(agent, "_system_prompts", ())))
    return cast(AbstractAgent[Any, Any], edited)


def fixed_instructions(agent: AbstractAgent[Any, Any]) -> str:
    """Return an agent's system prompts and instructions, apart from those that a function computes."""
    given = [*getattr(agent, "_system_prompts", ()), *getattr(agent, "_instructions", [])]
    texts = (getattr(own, "instruction", own) for own in given)
    return "\n\n".join(text for text in texts if isinstance(text, str))


def function_tools(agent: AbstractAgent[Any, Any]) -> tuple[Tool, ...]:
    """Return an agent's tools that are functions. Those of a server are known only while it runs."""
    toolsets = (toolset for toolset in agent.toolsets if isinstance(toolset, FunctionToolset))
    found = (tool.tool_def for toolset in toolsets for tool in toolset.tools.values())
    return tuple(Tool(tool.name, tool.description or "", tool.parameters_json_schema) for tool in found)


def _steps(exchange: list[messages.ModelMessage]) -> list[Json]:
    steps: list[Json] = []
    for part in (part for message in exchange for part in message.parts):
        if isinstance(part, messages.ToolCallPart):
            steps.append({"call": part.tool_name, "arguments": part.args})
        elif isinstance(part, messages.ToolReturnPart):
            steps.append({"result": part.model_response_str()})
        elif isinstance(part, messages.RetryPromptPart):
            steps.append({"error": part.model_response()})
    return steps
