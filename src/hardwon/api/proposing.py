"""`hardwon propose`: the first step of an iteration, alone. It changes no archive."""

from dataclasses import asdict, dataclass
from pathlib import Path

from hardwon.agents.graph.design import design_name
from hardwon.api.evolving import FOLDER
from hardwon.api.options import RunOptions
from hardwon.api.session import Outlook, Session
from hardwon.core.data import Json
from hardwon.core.errors import InputError
from hardwon.core.masking import mask_data
from hardwon.core.usage import Usage
from hardwon.loops.evolve import standings
from hardwon.loops.evolve.archive import Archive, versions, write_files
from hardwon.loops.evolve.loop import ROLES
from hardwon.loops.evolve.proposer import propose
from hardwon.loops.evolve.result import Standing, standings_of
from hardwon.playbook.playbook import Playbook


@dataclass(frozen=True)
class Proposed:
    run: str
    iter_id: str
    parent: str
    name: str
    thought: str
    patch: Json
    proposal: str
    """The path of its `proposal.md`."""
    archive: str
    best: Standing
    usage: Usage
    status: str = "PROPOSED"
    verdict: str = "undecided"
    test: None = None


class PreparedPropose:
    def __init__(
        self,
        graph: str | None,
        version: int | None,
        number: int | None,
        parent: standings.Parent,
        options: RunOptions,
    ) -> None:
        state = Playbook.open(options.get("state")).state
        assert state is not None
        archive = self._archive = _find(state / FOLDER, graph, version)
        following = max(archive.numbers(), default=0) + 1
        self._number = number or following
        if self._number > following:
            raise InputError(f"--iter is at most {following}, the next iteration of {archive.folder}.")
        self._lines = [
            line
            for line in archive.lines()
            if not isinstance(line.generation, int) or line.generation < self._number
        ]
        self._parent = standings.parent(archive, self._lines, parent)
        self._session = Session("propose", options, remembering=archive.search().run)
        self._session.cast(["proposer"], ["agent", *ROLES])

    @property
    def outlook(self) -> Outlook:
        planned = f"Planned: 3 model calls, for iteration {self._number} of {self._archive.folder}."
        return Outlook(3, [*self._session.describe_models(), planned], {"parent": self._parent.iter_id})

    async def run(self) -> Proposed:
        archive, lines, iter_id = self._archive, self._lines, f"iter_{self._number}"
        inputs = {"the archive": [str(archive.path), self._number, self._parent.iter_id]}
        async with self._session.open(inputs, self.outlook) as (run, models):
            proposal = await propose(models["proposer"], archive, lines, self._parent, self._number)
            folder = archive.folder.parent / "proposals" / run.id
            write_files(folder, {"proposal.md": proposal.document("Nothing: it has not been implemented.")})
            best = standings.best(archive, lines).iter_id
            result = Proposed(
                run=run.id,
                iter_id=iter_id,
                parent=proposal.parent,
                proposal=str(folder / "proposal.md"),
                archive=str(archive.path),
                best=next(one for one in standings_of(archive, lines) if one.iter_id == best),
                usage=run.usage,
                **mask_data(proposal.final.model_dump(exclude={"reflection"})),
            )
            run.finish(asdict(result))
        return result


def _find(folder: Path, graph: str | None, version: int | None) -> Archive:
    homes = [folder / design_name(graph)] if graph else folder.glob("*")
    found = [
        one
        for home in homes
        for one in versions(home)
        if one.path.exists() and version in (None, one.version)
    ]
    if not found:
        which = "".join([f" of {graph}" if graph else "", f" with the version {version}" if version else ""])
        raise InputError(f"There is no search{which} in {folder}. Start one with `hardwon evolve`.")
    return found[-1] if graph else max(found, key=lambda one: one.path.stat().st_mtime_ns)
