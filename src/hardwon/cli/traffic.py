"""`hardwon traffic`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hardwon.cli.options import store_options
from hardwon.cli.output import points, say, say_json, say_table
from hardwon.playbook.playbook import Playbook

if TYPE_CHECKING:
    from hardwon.evaluation.live import Group, LiveReport


@click.command("traffic")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@store_options
def command(files: tuple[Path, ...], state: str | None, playbook: str | None, as_json: bool) -> None:
    """Compare the live version's requests with those held out, and show the scores by playbook version."""
    from hardwon.runs.recorder import FILE

    report = _live_report(files or (Path(FILE),), Playbook.open(state, playbook))
    if as_json:
        return say_json(asdict(report))
    rows = [
        ("?" if row.version is None else row.version, _cell(row.lessons), _cell(row.held_out))
        for row in report.versions
    ]
    say_table(("VERSION", "WITH LESSONS", "HELD OUT"), rows)
    if report.gain is not None and report.low is not None and report.high is not None:
        share, interval = (
            f"{(report.holdout or 0) * 100:g}%",
            f"{points(report.low)} to {points(report.high)}",
        )
        served = "With" if report.version is None else f"Version {report.version}, with"
        say(f"\n{served} {share} held out: {_cell(report.lessons)}, against {_cell(report.held_out)}.")
        say(f"Gain: {points(report.gain)} points (95% interval {interval}, however often you look).")
    return say("\n".join([f"Verdict: {report.verdict}.", *report.notes]))


def _live_report(files: tuple[Path, ...], playbook: Playbook) -> "LiveReport":
    from hardwon.evaluation.live import compare_live
    from hardwon.runs.traffic import read_traffic, traffic_file

    paths = [traffic_file(file, playbook.state) for file in files]
    return compare_live(read_traffic(paths, texts=False), playbook.name)


def _cell(group: "Group") -> str:
    total = f"{group.ids:,}" + (f" ids ({group.requests:,} episodes)" if group.ids < group.requests else "")
    if group.score is None:
        return f"no score, of {total}"
    return f"{group.score:.1%} ({group.low:.1%} to {group.high:.1%}) on {group.n:,} of {total}"
