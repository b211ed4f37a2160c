"""Steps as Mantis's normalised log entries. The Antigravity reader reads them back."""

from hardwon.core.data import Json
from hardwon.core.masking import mask, mask_data
from hardwon.core.text import without_colour
from hardwon.transcripts.shapes import utc
from hardwon.transcripts.step import Step

_SHAPES = {
    "system": ("SYSTEM", "SYSTEM_MESSAGE"),
    "user": ("USER", "USER_INPUT"),
    "thought": ("MODEL", "PLANNER_RESPONSE"),
    "agent": ("MODEL", "PLANNER_RESPONSE"),
    "call": ("MODEL", "PLANNER_RESPONSE"),
    "result": ("TOOL", "TOOL_RESULT"),
    "feedback": ("SYSTEM", "SYSTEM_MESSAGE"),
}
_STATUS = {"failed": "ERROR", "refused": "REFUSED"}


def entry(step: Step) -> dict[str, Json]:
    """Convert a step, with secrets masked. We add `answers`, the `step_index` of the call of a result."""
    source, kind = _SHAPES[step.kind]
    fields = {"step_index": step.number, "source": source, "type": kind}
    fields["status"] = _STATUS.get(step.mark or "", "DONE")
    if at := utc(step.at):
        fields["created_at"] = at
    if step.kind == "call":
        args = step.args if isinstance(step.args, dict) else {} if step.args is None else {"input": step.args}
        return fields | {"tool_calls": [{"name": mask(step.tool), "args": mask_data(args)}]}
    if step.kind == "result":
        fields["answers"] = step.call.number if step.call else 0
    return fields | {"thinking" if step.kind == "thought" else "content": mask(without_colour(step.text))}
