"""`hardwon.ask`."""

from dataclasses import asdict
from typing import Unpack

from hardwon.api.options import AgentOptions, require_known
from hardwon.api.session import Outlook, Session, blocking
from hardwon.api.trial import Answering
from hardwon.core.data import Input
from hardwon.core.errors import Fault, InputError
from hardwon.core.text import count
from hardwon.evaluation.report import Answer
from hardwon.evaluation.runner import answer_once
from hardwon.playbook.guidance import Guidance


async def aask(text: Input, *, lessons: bool = True, **options: Unpack[AgentOptions]) -> Answer:
    """Answer one input with the playbook's lessons, by default with the setup that they were learned with."""
    return await PreparedAsk(text, options, lessons=lessons).run()


ask = blocking(aask)


class PreparedAsk:
    """Everything is read and checked, and nothing is spent or stored yet."""

    def __init__(self, text: Input, options: AgentOptions, *, lessons: bool) -> None:
        require_known(options, AgentOptions)
        if not (text.strip() if isinstance(text, str) else text):
            raise InputError("There is nothing to ask: the text is empty.")
        self._text = text
        session = self._session = Session("ask", {**options, "reuse": False})
        self._answering = Answering(session)
        session.cast(self._answering.roles, self._answering.roles or ["agent"])
        self._guidance = session.playbook.recall(text) if lessons else Guidance()

    @property
    def outlook(self) -> Outlook:
        calls, ids = self._answering.calls, self._guidance.ids
        planned = f"Planned: {count(calls, 'model call')}, with {count(len(ids), 'lesson')}."
        return Outlook(calls, [*self._answering.describe(), planned], {"lessons": ids})

    async def run(self) -> Answer:
        inputs = {**self._answering.inputs, "the text": self._text, "the lessons": str(self._guidance)}
        async with self._session.open(inputs, self.outlook) as (run, models):
            reply = await answer_once(
                run, self._answering.recipe.build_agent(models), self._text, self._guidance, inputs
            )
            if reply["error"] is None:
                answer = Answer(run.id, reply["output"], self._guidance.ids, run.usage)
                run.finish(asdict(answer))
                return answer
            run.finish({"error": reply["error"]}, status="failed")
        raise Fault(reply["error"])
