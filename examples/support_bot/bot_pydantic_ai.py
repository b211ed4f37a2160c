"""The same router as a pydantic-ai Agent."""

import os

from bot import INSTRUCTIONS
from pydantic_ai import Agent

agent = Agent(f"openai-chat:{os.environ['BOT_MODEL']}", instructions=INSTRUCTIONS)


def answer(ticket, guidance):
    return agent.run_sync(ticket, instructions=str(guidance)).output
