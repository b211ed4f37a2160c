"""Hardwon makes LLM agents better from their own failures, and reports only the gains it can show.

Names are imported on first use, so `import hardwon` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from hardwon.agents.agent import Reply as Reply
    from hardwon.cases.case import Case as Case
    from hardwon.core.errors import BudgetExhausted as BudgetExhausted
    from hardwon.core.errors import CaseFault as CaseFault
    from hardwon.core.errors import Fault as Fault
    from hardwon.core.errors import HardwonError as HardwonError
    from hardwon.core.errors import InputError as InputError
    from hardwon.core.gate import Gain as Gain
    from hardwon.core.gate import compare as compare
    from hardwon.core.insight import Insight as Insight
    from hardwon.core.lesson import Delta as Delta
    from hardwon.core.lesson import Example as Example
    from hardwon.core.lesson import Lesson as Lesson
    from hardwon.core.lesson import Version as Version
    from hardwon.core.usage import Usage as Usage
    from hardwon.evaluation.api import aask as aask
    from hardwon.evaluation.api import aevaluate as aevaluate
    from hardwon.evaluation.api import ask as ask
    from hardwon.evaluation.api import evaluate as evaluate
    from hardwon.evaluation.candidate import Candidate as Candidate
    from hardwon.evaluation.result import Answer as Answer
    from hardwon.evaluation.result import EvalReport as EvalReport
    from hardwon.loops.audit.api import aaudit as aaudit
    from hardwon.loops.audit.api import audit as audit
    from hardwon.loops.audit.result import AuditReport as AuditReport
    from hardwon.loops.calibrate.api import acalibrate as acalibrate
    from hardwon.loops.calibrate.api import calibrate as calibrate
    from hardwon.loops.calibrate.result import CalibrateReport as CalibrateReport
    from hardwon.loops.compare.api import acompare_agents as acompare_agents
    from hardwon.loops.compare.api import compare_agents as compare_agents
    from hardwon.loops.compare.result import CompareReport as CompareReport
    from hardwon.loops.evolve.api import aevolve as aevolve
    from hardwon.loops.evolve.api import evolve as evolve
    from hardwon.loops.evolve.result import Evolved as Evolved
    from hardwon.loops.learn.api import alearn as alearn
    from hardwon.loops.learn.api import learn as learn
    from hardwon.loops.learn.result import LearnReport as LearnReport
    from hardwon.loops.learn.strategy import Batch as Batch
    from hardwon.loops.learn.strategy import Strategy as Strategy
    from hardwon.loops.learn.strategy import Training as Training
    from hardwon.loops.refine.api import arefine as arefine
    from hardwon.loops.refine.api import refine as refine
    from hardwon.loops.refine.result import Refined as Refined
    from hardwon.loops.reflect.api import areflect as areflect
    from hardwon.loops.reflect.api import reflect as reflect
    from hardwon.loops.reflect.result import ReflectReport as ReflectReport
    from hardwon.loops.solve.api import asolve as asolve
    from hardwon.loops.solve.api import solve as solve
    from hardwon.loops.solve.result import Solved as Solved
    from hardwon.playbook.guidance import Guidance as Guidance
    from hardwon.playbook.playbook import Playbook as Playbook
    from hardwon.runs.events import Event as Event
    from hardwon.runs.recorder import Recorder as Recorder

_HOMES = {
    "agents.agent": ["Reply"],
    "loops.audit.api": ["aaudit", "audit"],
    "loops.calibrate.api": ["acalibrate", "calibrate"],
    "loops.calibrate.result": ["CalibrateReport"],
    "loops.compare.api": ["acompare_agents", "compare_agents"],
    "loops.compare.result": ["CompareReport"],
    "evaluation.api": ["aask", "aevaluate", "ask", "evaluate"],
    "loops.evolve.api": ["aevolve", "evolve"],
    "loops.learn.api": ["alearn", "learn"],
    "loops.refine.api": ["arefine", "refine"],
    "loops.reflect.result": ["ReflectReport"],
    "loops.reflect.api": ["areflect", "reflect"],
    "loops.solve.api": ["asolve", "solve"],
    "core.errors": ["BudgetExhausted", "CaseFault", "Fault", "HardwonError", "InputError"],
    "core.gate": ["Gain", "compare"],
    "core.insight": ["Insight"],
    "core.usage": ["Usage"],
    "loops.audit.result": ["AuditReport"],
    "cases.case": ["Case"],
    "evaluation.result": ["Answer", "EvalReport"],
    "loops.evolve.result": ["Evolved"],
    "evaluation.candidate": ["Candidate"],
    "loops.learn.strategy": ["Batch", "Strategy", "Training"],
    "loops.learn.result": ["LearnReport"],
    "loops.refine.result": ["Refined"],
    "loops.solve.result": ["Solved"],
    "playbook.guidance": ["Guidance"],
    "core.lesson": ["Delta", "Example", "Lesson", "Version"],
    "playbook.playbook": ["Playbook"],
    "runs.events": ["Event"],
    "runs.recorder": ["Recorder"],
}

if not TYPE_CHECKING:  # Hidden, so that type checkers still catch a misspelt name.
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"hardwon.{module}"), name))
        raise AttributeError(f"module 'hardwon' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
