"""The result of `hardwon compare`, for a terminal and for a pull request."""

import re
from collections.abc import Sequence

from hardwon.cli.held_out import (
    caveat,
    changed_lines,
    interval_of,
    label_lines,
    refusal_notes,
    refused_lines,
    verdict_line,
)
from hardwon.cli.output import brief, points, table_lines
from hardwon.core.text import count, printable
from hardwon.evaluation.comparison import HeldOut, advice_when_undecided
from hardwon.loops.compare.margin import cases_needed, likely_cases_within
from hardwon.loops.compare.result import CompareReport, SideReport

_HEADER = ("", "score", "calls", "tokens in", "tokens out", "cost", "median time", "95% within")


def as_text(report: CompareReport) -> str:
    """Return the result as a terminal shows it, with the verdict last."""
    figures = table_lines(_HEADER, _rows(report))
    parts = [*_details(report), _sides(report), figures, _notes(report), _conclusion(report)]
    return "".join("\n" + "\n".join(lines) + "\n" for lines in parts if lines).rstrip()


def as_markdown(report: CompareReport) -> str:
    """Return the result as Markdown, with the verdict first.

    All outside text stands in code blocks, where it can be neither a link, an image, HTML nor a mention.
    """
    rows = [_HEADER, ["---", *["---:"] * (len(_HEADER) - 1)], *_rows(report)]
    parts = [
        f"### Hardwon: a change of {' and '.join(report.changed)}",
        "\n\n".join(f"**{line}**" if not place else line for place, line in enumerate(_conclusion(report))),
        _code_block(_sides(report)),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        "\n".join(f"- {note}" for note in _notes(report)),
    ]
    if details := [line for lines in _details(report) for line in ["", *lines]][1:]:
        parts.append(f"<details><summary>What changed</summary>\n\n{_code_block(details)}\n\n</details>")
    return "\n\n".join(parts) + "\n"


def _code_block(lines: Sequence[str]) -> str:
    text = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _sides(report: CompareReport) -> list[str]:
    return [
        f"Baseline:   {brief(report.baseline.description, 300)}",
        f"Other side: {brief(report.other.description, 300)}",
    ]


def _details(report: CompareReport) -> list[list[str]]:
    if not (test := report.test):
        return []
    parts = changed_lines(test.regressions, "worse"), changed_lines(test.fixes, "better"), label_lines(test)
    return [lines for lines in (*parts, refused_lines(report.refused)) if lines]


def _rows(report: CompareReport) -> list[list[str]]:
    return [["baseline", *_figures(report.baseline)], ["other", *_figures(report.other)]]


def _figures(side: SideReport) -> list[str]:
    usage, latency = side.usage, side.latency
    reported = usage.calls or usage.tokens or usage.cost is not None
    counts = (usage.calls, usage.input_tokens, usage.output_tokens)
    return [
        "-" if side.score is None else f"{side.score:.1%}",
        *(f"{number:,}" if reported else "-" for number in counts),
        "unknown" if usage.cost is None else f"${usage.cost:.4f}",
        *(map(_duration, (latency.median, latency.p95)) if latency else ("-", "-")),
    ]


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _notes(report: CompareReport) -> list[str]:
    notes = []
    if report.left_out:
        notes.append(f"It left out {count(report.left_out, 'case')} that taught a side.")
    if (test := report.test) and (test.errors_before or test.errors_after):
        notes.append(
            f"The baseline gave no answer to {count(test.errors_before, 'case')}, and the other side to "
            f"{test.errors_after:,}. Those score 0."
        )
    notes += refusal_notes(test) if test else []
    if test and test.uses > 1:
        notes.append(
            f"This is try number {test.uses} of these sides on these cases, so the interval is wider."
        )
    if test and (collapsed := sum(label.collapsed for label in test.labels)):
        notes.append(f"The score has collapsed for {count(collapsed, 'label')}.")
    if report.reused:
        notes.append(f"The costs leave out {count(report.reused, 'result')} of earlier runs.")
    return [*notes, f"Spent in all: {report.usage}."]


def _conclusion(report: CompareReport) -> list[str]:
    if not (test := report.test) or not report.verdict:
        return ["No verdict: the budget cut the comparison short."]
    related = f" ({test.independent:,} independent)" if test.independent != test.n else ""
    cases = count(test.n, "case") + related
    lines = [
        verdict_line(report.verdict, test),
        f"The other side's gain is {points(test.after - test.before)} points ({interval_of(test)}).",
        f"Of {cases}, {test.improved:,} got better and {len(test.regressions):,} worse.",
        *caveat(test),
        *([report.judge.summary] if report.judge else []),
    ]
    if report.margin:
        lines += _on_the_margin(report, test, report.margin)
    elif report.verdict == "undecided":
        lines.append(advice_when_undecided(test, "--margin 5, to ask whether it is about as good"))
    return lines


def _on_the_margin(report: CompareReport, test: HeldOut, margin: float) -> list[str]:
    shown = "shown" if report.not_worse else "not shown"
    bound = f"the cautious bound on the gain is {points(test.cautious_low or 0)}"
    too_few = test.independent < likely_cases_within(margin) and (test.before - test.after) * 100 < margin
    advice = [cases_needed(margin)] if too_few and not report.not_worse else []
    return [f"Not worse by {margin:g} points or more: {shown} ({bound}).", *advice]
