"""A ticket router on the plain `openai` SDK. It reads OPENAI_API_KEY, OPENAI_BASE_URL and BOT_MODEL."""

import os
from functools import cache

from openai import OpenAI

INSTRUCTIONS = "Route the ticket to a desk: blue, green, amber or grey. Reply with that word alone."

client = cache(OpenAI)


def answer(ticket, guidance):
    messages = [
        {"role": "system", "content": f"{INSTRUCTIONS}\n\n{guidance.tactics}"},
        *guidance.messages,
        {"role": "user", "content": ticket},
    ]
    reply = client().chat.completions.create(model=os.environ["BOT_MODEL"], messages=messages)
    return reply.choices[0].message.content
