"""Finding which episodes in a role's prompt make a provider refuse it."""

from collections.abc import Sequence

from hardwon.core.data import as_text
from hardwon.core.episode import Episode
from hardwon.core.errors import CaseFault, PromptTooLong, TooManyRefusals
from hardwon.core.images import without_images
from hardwon.core.masking import mask
from hardwon.core.text import clip
from hardwon.models.messages import Prompt, Turn
from hardwon.models.model import Model, Sampling
from hardwon.run import Run
from hardwon.runs.refusals import in_halves

_INSTRUCTIONS = "This request only checks that you accept the text below. Reply with the one word OK."
_LONGEST = 8000
"""The characters of an episode that a probe holds."""


async def find_refused(run: Run, model: Model, episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes that the model's provider refuses to read, and name them in the run.

    It halves them, and each probe asks for only one word. One episode in 50 takes about a dozen probes.
    """
    try:
        await _probe(model, [])
    except CaseFault as fault:
        raise TooManyRefusals(
            f"The {model.role}'s requests are refused even without any case. {fault} Check its settings, "
            f"or give another model with --role {model.role}=SPEC."
        ) from fault
    refused = await in_halves(episodes, lambda part: _probe(model, part))
    blamed = [(episode, fault) for episode, fault in refused if not isinstance(fault, PromptTooLong)]
    for episode, its_fault in blamed:
        run.refusals.note(episode.input, its_fault)
    return [episode for episode, _ in blamed]


async def _probe(model: Model, episodes: Sequence[Episode]) -> None:
    parts = (
        [episode.input, episode.output, episode.expected, episode.feedback, list(episode.steps)]
        for episode in episodes
    )
    text = "\n".join(clip(mask(as_text(without_images(part))), _LONGEST) for part in parts)
    await model.sample(Prompt(_INSTRUCTIONS, (Turn("user", text or "Hello."),)), Sampling())
