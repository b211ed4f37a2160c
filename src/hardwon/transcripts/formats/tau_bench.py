"""The results of tau-bench and tau2-bench.

Only the conversation and its reward are read. The task's hidden instruction and its correct actions never
are, so that they cannot leak into lessons.
"""

from collections.abc import Iterable, Iterator

from hardwon.core.data import digest
from hardwon.transcripts.feedback import Feedback
from hardwon.transcripts.formats import openai
from hardwon.transcripts.shapes import Record, as_dict, from_role, identifier, items, text_of, unix_time
from hardwon.transcripts.step import Step, Unknown, result, unknown
from hardwon.transcripts.trace import Attached, Part, Span


def recognises(record: Record) -> bool:
    is_results = {"simulations", "tasks"} <= record.keys() or {"simulation_index", "tasks"} <= record.keys()
    return is_results or any(map(_is_episode, [record, *items(record, "simulations")[:1]]))


def read(source: Iterable[Record]) -> Iterator[Part | Unknown]:
    for position, record in enumerate(source):
        if not recognises(record):
            yield unknown(record.get("type"))
        for episode in [record] if _is_episode(record) else items(record, "simulations"):
            yield from _parts(episode, position)


def _is_episode(record: Record) -> bool:
    return "task_id" in record and ({"reward", "traj"} <= record.keys() or "reward_info" in record)


def _parts(episode: Record, position: int) -> Iterator[Part]:
    messages = items(episode, "traj", "messages") or _from_ticks(items(episode, "ticks"))
    steps = list(_steps(messages))
    said = {kind: [step.text for step in steps if step.kind == kind] for kind in ("system", "user", "agent")}
    task = f"task-{episode.get('task_id')}"
    id = identifier(episode.get("id")) or f"{task}-{digest(position, episode.get('trial'), said)[:12]}"
    yield Span(
        id,
        id,
        "trace",
        start=unix_time(episode.get("start_time")),
        input={"input": said["user"][:1], "system": said["system"] or episode.get("policy")},
        output={"output": said["agent"][-1] if said["agent"] else None},
        task=task,
        steps=steps,
    )
    if (reward := episode.get("reward", as_dict(episode.get("reward_info")).get("reward"))) is not None:
        ending = text_of(episode.get("termination_reason"))
        comment = "" if ending in ("", "user_stop", "agent_stop") else f"It ended with {ending}."
        yield Attached(Feedback("reward", reward, comment, "code"), id)


def _steps(messages: list[Record]) -> Iterator[Step]:
    """Yield the steps of a conversation.

    Ids are used again, so each call gets its position. In tau2, the simulated user has tools too.
    """
    waiting: list[tuple[str, str]] = []
    flat = (inner for message in messages for inner in items(message, "tool_messages") or [message])
    for position, message in enumerate(flat):
        role, text, at = message.get("role"), text_of(message.get("content")), message.get("timestamp")
        if role == "tool":
            given = message.get("tool_call_id") or message.get("id")
            if pair := next((pair for pair in waiting if pair[0] == given), waiting[0] if waiting else None):
                waiting.remove(pair)
                yield result(pair[1], text, "failed" if message.get("error") is True else None, at)
            continue
        if text.strip():
            yield from_role(role, text, at)
        for index, step in enumerate(openai.calls(message)):
            waiting.append((step.id, f"{position}.{index}"))
            step.id, step.at = waiting[-1][1], at
            step.tool = f"user.{step.tool}" if role == "user" else step.tool
            yield step


def _from_ticks(ticks: list[Record]) -> list[Record]:
    """Join a voice run's ticks into messages. Each tick has a moment of what both sides said and did."""
    messages: list[Record] = []
    speaking: dict[str, Record] = {}
    for tick in ticks:
        for side, role in (("user", "user"), ("agent", "assistant")):
            if not (words := text_of(as_dict(tick.get(f"{side}_chunk")).get("content"))):
                speaking.pop(side, None)
            elif side in speaking:
                speaking[side]["content"] += words
            else:
                speaking[side] = {"role": role, "content": words, "timestamp": tick.get("timestamp")}
                messages.append(speaking[side])
            if calls := items(tick, f"{side}_tool_calls"):
                messages.append({"role": role, "tool_calls": calls, "timestamp": tick.get("timestamp")})
            messages += [{"role": "tool"} | answer for answer in items(tick, f"{side}_tool_results")]
    return messages
