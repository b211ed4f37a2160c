"""What the checks made of one change, and the score from 0 to 10 that follows."""

from dataclasses import dataclass, field

from hardwon.core.text import clip
from hardwon.loops.solve.state import GREEN, Scored, Test
from hardwon.sandbox.change import Change
from hardwon.sandbox.check import Checked

_BEST_FAILING = 7
"""The highest score of a change that fails the user's check."""
_FAILURES_SHOWN = 2


@dataclass(frozen=True)
class Verdict:
    change: Change
    check: Checked
    before: Checked
    """The check on the project as it is."""
    own: Checked | None = None
    """The task's own check, if it has one."""
    failing: list[tuple[Test, Checked]] = field(default_factory=list)

    @property
    def green(self) -> bool:
        return bool(self.change) and self.check.green and not self.failing

    @property
    def passed(self) -> int:
        return self.check.passed

    @property
    def measured(self) -> bool:
        """Whether the checks say how far it got, and not only that it failed."""
        return any(checked.green or checked.passed for checked in (self.check, self.before))

    @property
    def signal(self) -> str:
        for name, failed in self._failures():
            return f"{name} {failed.problem}. {failed.last_line}".strip()
        return "The change is empty."

    def scored(self, opinion: int = 1) -> Scored:
        return Scored(
            change=self.change, score=self._score(opinion), passed=self.passed, feedback=self._feedback()
        )

    def _score(self, opinion: int) -> int:
        """A model's opinion counts only where the checks give no measure, and never reaches a pass."""
        if self.check.green:
            return max(GREEN - len(self.failing), _BEST_FAILING + 1) if self.change else 0
        if self.measured:
            tests = max(one.tests.ran if one.tests else 1 for one in (self.check, self.before))
            return -(-_BEST_FAILING * self.passed // max(tests, 1))
        return max(0, min(opinion, _BEST_FAILING)) if self.change else 0

    def _failures(self) -> list[tuple[str, Checked]]:
        named = [("The check", self.check), ("The task's own check", self.own)]
        named += [(f"The generated {test.name}", one) for test, one in self.failing[:_FAILURES_SHOWN]]
        return [(name, checked) for name, checked in named if checked and checked.problem]

    def _feedback(self) -> str:
        said = [f"{name} {one.problem}.\n{one.output}".strip() for name, one in self._failures()]
        code = [f"{test.name} is:\n{clip(test.code, 800)}" for test, _ in self.failing[:_FAILURES_SHOWN]]
        return "\n\n".join([*said, *code])
