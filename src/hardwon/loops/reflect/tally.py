"""The moments of one transcript, with equal ones counted together and a bound on what is kept."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from hardwon.core.data import Json, digest
from hardwon.loops.reflect.moment import Moment, Occurrence, Sighting
from hardwon.transcripts.entries import utc
from hardwon.transcripts.step import Step
from hardwon.transcripts.transcript import Transcript

MOST_SIGHTINGS = 1000
_MOST_OCCURRENCES = 100
_UNIQUE_ID = 20
"""With its time, an id this long names one step. `call_1` is unique only in its transcript."""


class Tally:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self.sightings: dict[str, Sighting] = {}
        self.overflow = 0
        """Moments that were left out because there were already `MOST_SIGHTINGS` kinds."""

    def note(
        self,
        key: str,
        first: Step,
        steps: Iterable[int],
        moment: Callable[[], Moment],
        *,
        wasted: int,
        times: int = 1,
        fixed: bool = False,
    ) -> None:
        """`moment` is called only for what is kept, since masking costs more than all the rest."""
        sighting = self.sightings.get(key)
        if sighting is None and len(self.sightings) >= MOST_SIGHTINGS:
            self.overflow += 1
            return
        earlier = sighting.occurrences if sighting else []
        tells_more = sighting is None or (fixed and not sighting.moment.fix)
        if len(earlier) >= _MOST_OCCURRENCES and not tells_more:
            last = earlier[-1]
            earlier[-1] = replace(last, wasted=last.wasted + wasted, times=last.times + times)
            return
        id = digest(key, self._place(first))[:16]
        occurrence = Occurrence(id, tuple(sorted(set(steps))), wasted, utc(first.at), times)
        if tells_more:
            self.sightings[key] = Sighting(digest(key), moment(), [occurrence, *earlier])
        else:
            earlier.append(occurrence)

    def _place(self, step: Step) -> Json:
        """What a step keeps when its transcript is copied or forked."""
        if step.at and not 0 < len(step.id) < _UNIQUE_ID:
            return [step.at, step.id]
        return [self._transcript.so_far, step.number, step.id]
