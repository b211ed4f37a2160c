"""Finding the moments that matter in a transcript, in one pass and in bounded memory."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from hardwon.core.data import Json, digest, normalise
from hardwon.core.redaction import NO_REDACTION, Redactor
from hardwon.loops.reflect import phrases
from hardwon.loops.reflect.calls import ToolCall, failure_signature, outcome_of, output_of, refusal_reason
from hardwon.loops.reflect.causes import cured_without_editing, is_red_test, likely_causes
from hardwon.loops.reflect.excerpts import Excerpts
from hardwon.loops.reflect.findings import Moment, MomentKind, Occurrence, Sighting
from hardwon.store.transcripts import without_lessons
from hardwon.transcripts.shapes import utc
from hardwon.transcripts.step import Step
from hardwon.transcripts.transcript import Transcript

_MAX_SIGHTINGS = 1000
_MAX_OF_KIND = {"summary": 20, "feedback": 300}
"""Each trace of an export may have these, and they must not crowd out its failures."""
_MAX_OCCURRENCES = 100
_MAX_OPEN_FAILURES = 6
_FIX_WINDOW = 24
"""For how many steps after a failure a call that works still counts as its fix."""
_MAX_DETOUR = 8
"""The most steps that count as wasted between two tries. The rest may have been real work."""
_UNIQUE_ID_LENGTH = 20
"""An id this long, with its time, identifies a step. `call_1` is unique only in its transcript."""
_MIN_REPEATS = 3
_POLLING = re.compile(r"(?i)stdin|wait|sleep|status|poll|output|scroll")
_UNKNOWN_CALL = Step("call")


@dataclass
class _OpenFailure:
    """A failure that nothing has fixed yet. `call` and `result` are those of the latest try."""

    signature: str
    first_result: Step
    call: ToolCall
    result: Step
    steps: list[int]
    tries: int = 1
    wasted: int = 2
    between: list[ToolCall] = field(default_factory=list)

    def detour(self, until: int) -> int:
        """Return how many steps were wasted between the latest try and the step numbered `until`."""
        return max(0, min(until - self.result.number - 1, _MAX_DETOUR))


class Scanner:
    """Reads one transcript. Call `scan`, and then read the attributes."""

    def __init__(self, transcript: Transcript, redact: Redactor = NO_REDACTION) -> None:
        self.sightings: dict[str, Sighting] = {}
        """The moments, with equal ones counted together."""
        self.overflow = 0
        """The number of moments that were left out because there were too many different ones."""
        self.opening: list[Step] = []
        """What the agent was told before it first acted."""
        self.period: list[str] = []
        """A hash that the transcript's copies share, and its first and last time, if it records them."""
        self._transcript = transcript
        self._excerpts = Excerpts(transcript.cwd, redact)
        self._failures: dict[str, _OpenFailure] = {}
        self._task: Step | None = None
        self._answered: Step | None = None  # The task on which the agent last spoke.
        self._reply: Step | None = None  # The agent's last message, unless it has called a tool since.
        self._refusal: Step | None = None  # A refusal whose reason the user's next message may give.
        self._last_result: Step | None = None
        self._repeats = 1
        self._kinds = Counter[str]()

    def scan(self) -> None:
        """Go through the transcript's steps."""
        acted, is_first, first_at, last_at, origin = False, True, None, None, ""
        for step in self._transcript:
            kind, last_at = step.kind, step.at or last_at
            first_at = first_at or last_at
            if not origin and kind == "call":  # Its id tells apart two runs that start in the same second.
                origin = digest(self._identity(step))
            if step.opens:
                self._end_episode()
                acted, is_first = False, step.number == 1
            if kind == "feedback":
                self._on_feedback(step)
            elif kind == "result":
                self._on_result(step)
            elif kind == "call":
                acted, self._reply = True, self._reply if step.tool == "finish" else None
            elif kind in ("agent", "thought"):
                acted = True
                self._on_agent(step)
            elif not acted:
                self.opening = [*self.opening[-9:], step] if is_first else self.opening
                self._task = step if kind == "user" else self._task
            elif kind == "user":
                self._on_user(step)
        if (start := utc(first_at)) and (end := utc(last_at)):
            self.period = [origin or digest(start), start, end]
        self._end_episode()

    def _end_episode(self) -> None:
        """Record all that is still open, since no later step can fix, correct or repeat it."""
        self._end_turn(final=True)
        self._record_refusal("")
        for failure in list(self._failures.values()):
            self._record_failure(failure)
        self._task, self._answered, self._last_result, self._repeats = None, None, None, 1

    def _on_feedback(self, step: Step) -> None:
        if step.mark:
            self._reply = None  # Its summary of what worked is not to be believed.
            self._task = self._answered or self._task  # The user's last words may be only a goodbye.
            self._record_message("feedback", step, self._steps_on_task(step), self._excerpts.message)

    def _on_agent(self, step: Step) -> None:
        self._reply, self._answered = step if step.kind == "agent" else self._reply, self._task
        if phrases.admits_false_assumption(step.text):
            self._record_message("assumption", step, 2, self._excerpts.admission)

    def _on_user(self, step: Step) -> None:
        text = without_lessons(step.text).strip()
        if not text or text.startswith("[Request interrupted"):
            return
        asked = self._reply is not None and self._reply.text.rstrip().endswith("?")
        correcting = phrases.is_correction(text, answers_a_question=asked)
        self._end_turn(final=False)
        if self._refusal:
            self._record_refusal(text if correcting else "", step)
        elif correcting:
            wasted = self._steps_on_task(step)
            self._record_message("correction", replace(step, text=text), wasted, self._excerpts.message)
        self._task, self._repeats = self._task if correcting else step, 0

    def _end_turn(self, *, final: bool) -> None:
        reply, self._reply = self._reply, None
        if reply and phrases.gives_up(reply.text):
            self._record_message("giving up", reply, self._steps_on_task(reply), self._excerpts.admission)
        elif reply and final and self._last_result and len(reply.text) > 100:
            self._record_message("summary", reply, 0, lambda text: self._excerpts.message(text, 500))

    def _steps_on_task(self, step: Step) -> int:
        """Return how many steps the agent had taken on the user's last request by `step`."""
        return max(2, min(step.number - (self._task.number if self._task else 0) - 1, _MAX_DETOUR))

    def _on_result(self, result: Step) -> None:
        outcome = outcome_of(result)
        if outcome == "failed":
            self._on_failure(result)
        elif outcome == "refused":
            self._record_refusal("")
            self._refusal = result
            if reason := refusal_reason(result):
                self._record_refusal(reason)
        elif outcome == "worked" and result.call:
            if self._failures:
                self._on_success(ToolCall(result.call), result)
            last = self._last_result
            same = last and last.text == result.text and last.call and last.call.args == result.call.args
            self._repeats = self._repeats + 1 if same else 1
            if self._repeats >= _MIN_REPEATS:
                self._record_repetition(ToolCall(result.call), result)
        self._last_result = result

    def _on_failure(self, result: Step) -> None:
        call = ToolCall(result.call or _UNKNOWN_CALL)
        if self._failures and call.entity == "write_stdin":
            return  # Codex reports a slow command's failure again to the call that waited for it.
        signature, start = failure_signature(call, result), (result.call or result).number
        failure = self._failures.pop(signature, None)
        if failure and start - failure.result.number <= _FIX_WINDOW:
            failure.wasted += 2 + failure.detour(start)
            failure.tries += 1
            failure.call, failure.result, failure.between = call, result, []
            failure.steps[8:] = [start, result.number]
        else:
            if failure:
                self._record_failure(failure)
            failure = _OpenFailure(signature, result, call, result, [start, result.number])
        self._failures[signature] = failure
        if len(self._failures) > _MAX_OPEN_FAILURES:
            self._record_failure(next(iter(self._failures.values())))

    def _on_success(self, call: ToolCall, result: Step) -> None:
        for failure in list(self._failures.values()):
            if result.number - failure.result.number > _FIX_WINDOW:
                self._record_failure(failure)
            elif call.step.number < failure.result.number:
                continue  # The call was made before the agent had seen the failure.
            elif call.retries(failure.call):
                # Editing code until a check passes is the work itself, so those steps are not wasted.
                repaired = call.same_as(failure.call) and any(other.is_edit for other in failure.between)
                failure.wasted += 0 if repaired else failure.detour(call.step.number)
                failure.steps += [call.step.number, result.number]
                self._record_failure(failure, call)
            elif not call.is_read_only:
                failure.between.append(call)

    def _record_failure(self, failure: _OpenFailure, fix: ToolCall | None = None) -> None:
        self._failures.pop(failure.signature, None)
        excerpts, call, output = self._excerpts, failure.call, output_of(failure.result)
        red_test = is_red_test(call, output)
        if red_test and fix:
            red_test = not cured_without_editing(call, failure.between, fix)
            fix = None if red_test else fix

        def moment() -> Moment:
            error = excerpts.error(failure.result)
            failed = Moment("failure", excerpts.entity(call), excerpts.call(call, fix), error, failure.tries)
            failed = replace(failed, command=excerpts.command(call), red_test=red_test)
            if fix is None:
                return failed
            causes = likely_causes(call, error, failure.between, fix)
            between = "; ".join(dict.fromkeys(map(excerpts.brief_call, causes)))
            return replace(failed, between=between, fix=excerpts.call(fix, call), unchanged=fix.same_as(call))

        first, wasted, fixed = failure.first_result, failure.wasted, fix is not None
        self._record(failure.signature, first, failure.steps, moment, wasted, failure.tries, fixed=fixed)

    def _record_repetition(self, call: ToolCall, result: Step) -> None:
        excerpts = self._excerpts
        if not _POLLING.search(call.entity):
            self._record(
                f"repetition|{call.entity}|{call.main_command or call.target}",
                result,
                [call.step.number, result.number],
                lambda: Moment("repetition", excerpts.entity(call), excerpts.call(call), tries=_MIN_REPEATS),
                wasted=4 if self._repeats == _MIN_REPEATS else 2,
            )

    def _record_refusal(self, reason: str, message: Step | None = None) -> None:
        """Record the refusal that is waiting for its reason, if there is one."""
        if (result := self._refusal) is None:
            return
        self._refusal, call, excerpts = None, ToolCall(result.call or _UNKNOWN_CALL), self._excerpts
        self._record(
            f"refusal|{call.entity}|{normalise(reason[:300])}",
            result,
            [step.number for step in (result.call, result, message if reason else None) if step],
            lambda: Moment(
                "refusal",
                excerpts.entity(call),
                excerpts.call(call),
                said=excerpts.message(reason),
                command=excerpts.command(call),
            ),
            wasted=4 if reason else 2,
        )

    def _record_message(
        self, kind: MomentKind, message: Step, wasted: int, clip: Callable[[str], str]
    ) -> None:
        call = self._last_result and self._last_result.call if kind == "correction" else None

        def moment() -> Moment:
            attempt = self._excerpts.call(ToolCall(call)) if call else ""
            entity = self._excerpts.entity(ToolCall(call)) if call else "the task"
            task = self._excerpts.message(without_lessons(self._task.text), 160) if self._task else ""
            command = self._excerpts.command(ToolCall(call)) if call else ""
            return Moment(kind, entity, attempt, said=clip(message.text), task=task, command=command)

        steps = [step.number for step in (call, message) if step]
        signature = f"{kind}|{normalise(message.text[:300])}"
        self._kinds[kind] += signature not in self.sightings
        if signature in self.sightings or self._kinds[kind] <= _MAX_OF_KIND.get(kind, _MAX_SIGHTINGS):
            self._record(signature, message, steps, moment, wasted)
        elif kind != "summary":
            self.overflow += 1

    def _record(
        self,
        signature: str,
        first: Step,
        steps: Iterable[int],
        moment: Callable[[], Moment],
        wasted: int,
        times: int = 1,
        *,
        fixed: bool = False,
    ) -> None:
        """Count an occurrence. `moment` is called only if it is stored, as masking is the slowest part."""
        sighting = self.sightings.get(signature)
        if sighting is None and len(self.sightings) >= _MAX_SIGHTINGS:
            self.overflow += 1
            return
        earlier = sighting.occurrences if sighting else []
        is_best_example = sighting is None or (fixed and not sighting.moment.fix)
        if len(earlier) >= _MAX_OCCURRENCES and not is_best_example:
            last = earlier[-1]
            earlier[-1] = replace(last, wasted=last.wasted + wasted, times=last.times + times)
            return
        id = digest(signature, self._identity(first))[:16]
        occurrence = Occurrence(id, tuple(sorted(set(steps))), wasted, utc(first.at), times)
        if is_best_example:
            self.sightings[signature] = Sighting(digest(signature), moment(), [occurrence, *earlier])
        else:
            earlier.append(occurrence)

    def _identity(self, step: Step) -> Json:
        """Return what stays the same about a step when its transcript is copied or forked."""
        if step.key:
            return step.key
        if step.at and not 0 < len(step.id) < _UNIQUE_ID_LENGTH:
            return [step.at, step.id]
        return [self._transcript.so_far, step.number, step.id]
