"""Answering one event of a coding agent.

This runs for each tool call, and mostly has nothing to say. So the playbook's modules are imported only
once there is a lesson to give.
"""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.connect.tool_events import TOOL_EVENTS, ToolEvent
from hardwon.core.coding_agents import CODING_AGENTS, HOOK_INTRODUCTION
from hardwon.store.given import Conversation, delete_old_conversations, note_given
from hardwon.store.project import Project

if TYPE_CHECKING:
    from hardwon.core.data import Json
    from hardwon.playbook import Lesson

_WIDE_SIGNS = (
    "＜ and ＞ stand for the ASCII less-than and greater-than signs. Type those in commands and code."
)
_END_EVENTS = ("Stop", "AfterAgent", "SessionEnd")
_MAX_FOR_A_CALL = 4
_MAX_CHARS_FOR_A_CALL = 8000
"""Of more than 10,000 characters, Claude Code shows the model only the start."""


def respond(agent: str, event: "dict[str, Json]", options: dict[str, str]) -> "dict[str, Json] | None":
    """Return the lessons that an event calls for as the hook's output, or queue a transcript for `reflect`.

    The output holds only text for the model. It never blocks, approves or changes anything.
    `options` may hold `state`, `playbook`, and `only`, which is the one project that a user-wide hook is for.
    """
    kind, name = CODING_AGENTS[agent], event["hook_event_name"]
    if any(variable.startswith("HARDWON_CHILD_") for variable in os.environ):
        return None
    if (folder := os.environ.get(kind.project_variable or "") or event.get("cwd")) and Path(folder).is_dir():
        os.chdir(folder)
    if "only" in options and not Path.cwd().is_relative_to(options["only"]):
        return None
    state, playbook = _playbook_in_use(options)
    if not state.is_dir():
        return None
    hook = _Hook(agent, event, state, playbook)
    if name in _END_EVENTS and event.get("transcript_path"):
        from hardwon.store.inbox import queue_transcript

        queue_transcript(state, str(Path(event["transcript_path"]).expanduser().absolute()))
    if event.get("source") in ("clear", "compact") or (
        name == "PreCompress" and event.get("trigger") != "auto"
    ):
        hook.conversation().forget()
    if name == "SessionStart":
        delete_old_conversations(state)
    lessons = (
        hook.for_prompt() if name == kind.prompt_event else hook.for_call() if name in TOOL_EVENTS else []
    )
    if not lessons:
        return None
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": _text(lessons, agent)}}


class _Hook:
    """Chooses the lessons for one event. Each is given once in a conversation, and again after an edit."""

    def __init__(self, agent: str, event: "dict[str, Json]", state: Path, playbook: str) -> None:
        self._agent, self._event, self._state, self._playbook = agent, event, state, playbook

    def conversation(self) -> Conversation:
        """Return the record of the event's context. A subagent has its own, and a summary starts another."""
        if not (session := self._event.get("session_id")):
            return Conversation(self._state)
        tag, transcript = CODING_AGENTS[self._agent].summary_tag, self._event.get("transcript_path")
        summary = _latest_summary(Path(transcript), tag) if tag and transcript else 0
        parts = self._agent, session, self._event.get("agent_id"), summary, self._playbook
        return Conversation(self._state, *map(str, parts))

    def for_prompt(self) -> "list[Lesson]":
        """Recall for the prompt. Lessons given earlier count towards the limit; those in files do not."""
        from hardwon.connect.guidance_files import OwnGuidance
        from hardwon.playbook import Playbook

        own, skipped = OwnGuidance(self._agent), []

        def skip(lesson: "Lesson") -> bool:
            if has_it := own.has(lesson):
                skipped.append(lesson)
            return has_it

        playbook = Playbook.open(self._state, self._playbook)
        recalled = playbook.recall_by_words(self._event["prompt"], skip=skip, max_skipped=own.most_lessons)
        return self._record(self.conversation(), recalled.lessons, skipped)

    def for_call(self) -> "list[Lesson]":
        """Find the lessons that name a tool call's error or its command, with the same rule for the limit."""
        call = ToolEvent.read(self._event, CODING_AGENTS[self._agent])
        if not (found := call.lessons(self._state, self._playbook)):
            return []
        conversation = self.conversation()
        given, in_files = conversation.lessons()
        found = [mention for mention in found if _entry(mention.id, mention.key) not in in_files]
        if all(_entry(mention.id, mention.key) in given for mention in found[:_MAX_FOR_A_CALL]):
            return []

        from hardwon.connect.guidance_files import OwnGuidance
        from hardwon.playbook import Playbook

        playbook, own = Playbook.open(self._state, self._playbook), OwnGuidance(self._agent)
        live = [lesson for mention in found if (lesson := playbook.find(mention.id)) and lesson.live]
        skipped = [lesson for lesson in live if own.has(lesson)]
        best = [lesson for lesson in live if lesson not in skipped][:_MAX_FOR_A_CALL]
        new = [lesson for lesson in best if _entry(lesson.id, lesson.key) not in given]
        while len(new) > 1 and len(_text(new, self._agent)) > _MAX_CHARS_FOR_A_CALL:
            new.pop()
        return self._record(conversation, new, skipped)

    def _record(
        self, conversation: Conversation, lessons: "Iterable[Lesson]", in_files: "Iterable[Lesson]"
    ) -> "list[Lesson]":
        """Record lessons, and return those that the conversation does not have yet."""
        wanted = {_entry(lesson.id, lesson.key): lesson for lesson in lessons}
        read = {_entry(lesson.id, lesson.key): lesson for lesson in in_files}
        new = conversation.add(wanted, read)
        note_given(self._state, (lesson.id for entry, lesson in (wanted | read).items() if entry in new))
        return [lesson for entry, lesson in wanted.items() if entry in new]


def _playbook_in_use(options: dict[str, str]) -> tuple[Path, str]:
    """Return the state folder and the playbook's name, without the time that `Settings` takes if possible."""
    project = Project.find()
    state, name = (
        options.get(key) or os.environ.get(f"HARDWON_{key.upper()}") for key in ("state", "playbook")
    )
    in_file = _plain_settings(project.settings_file, with_state=not state)
    if in_file is None:
        from hardwon.config import Settings

        settings = Settings()
        return settings.state_folder(state), settings.get("playbook", name) or "default"
    if not state and (stated := in_file.get("state")):
        state = str(project.settings_file.parent / Path(str(stated)).expanduser())
    folder = Path(state or project.own_state()).expanduser().absolute()
    return folder, name or str(in_file.get("playbook") or "default")


def _plain_settings(file: Path, *, with_state: bool) -> "dict[str, Json] | None":
    """Return the settings if they may name a state folder or a playbook, and None unless they are plain.

    If their state folder is wanted, they are plain only once the user has trusted them.
    """
    content = file.read_bytes() if file.is_file() else b""
    if not any(word in content for word in (b"state", b"playbook", b"\0")):
        return {}
    import tomllib

    try:
        settings = tomllib.loads(content.decode())
    except ValueError:
        return None
    if with_state and "state" in settings:
        from hardwon.store.trust import is_trusted

        return settings if is_trusted(file, content.decode()) else None
    return settings


def _latest_summary(transcript: Path, tag: str) -> int:
    """Return a checksum of the last summary in a transcript, or 0. One summary may be written many times."""
    import mmap

    try:
        with transcript.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = content.rfind(tag.encode())
            end = content.find(b"</" + tag[1:].encode(), start) if start >= 0 else -1
            return zlib.crc32(content[start:end]) if end >= 0 else 0
    except (OSError, ValueError):  # It is not written yet, or it is empty.
        return 0


def _entry(id: str, key: str) -> str:
    return f"{id}/{key}"


def _text(lessons: "list[Lesson]", agent: str) -> str:
    from hardwon.core.text import printable
    from hardwon.playbook.guidance import Guidance, entry

    if not CODING_AGENTS[agent].escapes_markup:
        return printable(f"{HOOK_INTRODUCTION}\n{Guidance(tuple(lessons))}")
    # The agent puts the text in tags of its own, and would show `2>&1` as `2&gt;&1`.
    plain = "\n".join(entry(lesson, arrow="→") for lesson in lessons)
    wide = plain.replace("<", "＜").replace(">", "＞")
    return printable("\n".join([HOOK_INTRODUCTION, wide, *([_WIDE_SIGNS] if wide != plain else [])]))
