"""The episodes of the files that a user names, each with the feedback that any of those files has on it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hardwon.core.data import digest
from hardwon.core.errors import InputError
from hardwon.core.text import count
from hardwon.transcripts.assembly import MAX_STEP_BYTES, STEP_OVERHEAD, Assembly, assembling
from hardwon.transcripts.feedback import Feedback, Scales
from hardwon.transcripts.formats import FORMATS
from hardwon.transcripts.paths import Candidate, Stray, candidates
from hardwon.transcripts.shapes import text_of, utc
from hardwon.transcripts.source import Unreadable
from hardwon.transcripts.step import Step
from hardwon.transcripts.trace import Trace
from hardwon.transcripts.transcript import Transcript, bad_lines_skipped, not_understood

_KNOWN = {format.name for format in FORMATS}
"""Plain chat messages are not among them: such a file is a file of cases as it is."""


def holds_traces(path: Path | str, encoding: str | None = None) -> bool:
    """Whether a file is a trace export or a coding agent's transcript, or a folder or a glob holds one."""
    try:
        files = candidates(str(path))
    except Unreadable:
        return False
    return any(_is_known(file, encoding) for file in files)


def _is_known(file: Candidate, encoding: str | None) -> bool:
    try:
        # A file of insights may also hold Mantis's log entries, which the Antigravity reader takes.
        return file.open(encoding).format in _KNOWN - {"antigravity"}
    except Unreadable:
        return False


class Exports:
    """The traces of some files, folders or globs. Iterating reads them, and may raise `InputError`."""

    def __init__(
        self, paths: Sequence[str], encoding: str | None = None, scales: Scales | None = None
    ) -> None:
        self.scales = scales or Scales()
        """What the scores mean. It knows their names once the first trace has been read."""
        self.notes: list[str] = []
        """Sentences on what was skipped or guessed. They are complete once every trace has been read."""
        self._encoding = encoding
        self._files = list({file.path: file for path in paths for file in candidates(str(path))}.values())
        self._named = ", ".join(map(str, paths))

    def __iter__(self) -> Iterator[Trace]:
        self.notes = []
        files_read = 0
        with assembling(self.scales) as assembly:
            for file in self._files:
                try:
                    yield from self._read(file, assembly)
                    files_read += 1
                except Unreadable as error:
                    if file.named:
                        raise
                    if not isinstance(error, Stray):
                        self.notes.append(str(error))
            if not files_read:
                raise InputError(" ".join([f"There is no trace export in {self._named}.", *self.notes[:3]]))
            cut = set()
            for trace in assembly.traces():
                if trace.is_continuation:
                    cut.add(trace.id)
                else:
                    yield trace
            if orphans := assembly.orphans():
                self.notes.append(f"Left out: {count(orphans, 'score')} whose trace is in none of the files.")
        if cut:
            self.notes.append(f"Left out: the later steps of {count(len(cut), 'very long trace')}.")
        self.notes += self.scales.notes()

    def _read(self, file: Candidate, assembly: Assembly) -> Iterator[Trace]:
        """Yield a coding session at once. The parts of traces wait for those in the other files."""
        transcript = file.open(self._encoding)
        if transcript.format not in _KNOWN and not transcript.has_traces:
            cause = "it is no trace export that Hardwon knows. A file of cases or chats needs no converting"
            raise (Unreadable if file.named else Stray)(file.path, cause)
        if transcript.has_traces:
            transcript.add_to(assembly)
        elif session := _session(transcript):
            yield session
        if transcript.unknown:
            self.notes.append(not_understood(file.path, transcript.unknown))
        if transcript.bad_lines:
            self.notes.append(bad_lines_skipped(file.path, transcript.bad_lines))


def _session(transcript: Transcript) -> Trace | None:
    """Make one episode of a coding session, from its first request to its last reply."""
    steps, size = list[Step](), 0
    request = reply = None
    feedback = []
    for step in transcript:
        request = request or (step if step.kind == "user" else None)
        reply = step if step.kind == "agent" else reply
        if step.kind == "feedback":
            vote = "down" if step.mark else "up"
            feedback.append(Feedback("vote", vote, text_of(step.args), "person", scope="conversation"))
        elif (size := size + STEP_OVERHEAD + len(step.text) + len(str(step.args))) < MAX_STEP_BYTES:
            steps.append(step)
    if not steps:
        return None
    id = digest(transcript.so_far)[:16]
    scored = list(map(Scales().read, feedback))
    input, output = (step.text if step else None for step in (request, reply))
    return Trace(id, transcript.format, input, output, steps, scored, conversation=id, at=utc(steps[0].at))
