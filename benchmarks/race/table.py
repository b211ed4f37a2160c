"""The results as Markdown, and the targets as judged from them. What has no result is called unmeasured."""

from results import BASELINES, PEERS, TITLES, best_peer

import hardwon
from hardwon.core.gate import mean_interval

UNMEASURED = "unmeasured"


def markdown(tasks):
    """Return the whole report. `tasks` has each task's results by entrant."""
    parts = [scores(task, results) for task, results in tasks.items()]
    parts += [leads(tasks), quarter(tasks), profile(tasks), "\n".join(f"- {line}" for line in notes(tasks))]
    return "\n\n".join(filter(None, parts))


def scores(task, results):
    rows = []
    for name, title in TITLES.items():
        if (result := results.get(name)) is None:
            rows.append([title, UNMEASURED, *[""] * 6])
            continue
        low, high = mean_interval(result.scores)
        spent = [result.student["tokens"], result.teacher["tokens"], result.gate["tokens"], result.tokens]
        counts = [round(result.prompt_tokens), *spent, result.cut_off]
        score = f"{result.score:.1%} ({low * 100:.1f} to {high * 100:.1f})"
        rows.append([title, score, *(f"{count:,}" for count in counts)])
    spending = ["Student's tokens", "Teacher's tokens", "Gate's tokens", "All tokens"]
    return _table([task, "Test score", "Prompt tokens an answer", *spending, "Cut off"], rows)


def leads(tasks):
    """The first target: ahead of each rival on the pooled interval, and with no lower score on any task."""
    rows, outcomes = [], []
    for name, title in (PEERS | BASELINES).items():
        each, pooled = _paired([(results.get("learn"), results.get(name)) for results in tasks.values()])
        behind = any(gain and gain.after < gain.before for gain in each)
        valid = pooled is not None and not any(_had_too_little(results, name) for results in tasks.values())
        outcomes.append(_outcome(behind or (pooled is not None and pooled.low <= 0), valid))
        rows.append([title, *map(_points, [*each, pooled]), outcomes[-1]])
    overall = _outcome("missed" in outcomes, UNMEASURED not in outcomes)
    table = _table(["Hardwon's lead over", *tasks, "Pooled", "Target"], rows)
    target = "Ahead of each peer and baseline on the pooled interval, and behind on no task"
    return f"{table}\n\n{target}: {overall}."


def quarter(tasks):
    """The second target: with a quarter of the best peer's tokens, no lower a score than it on any task."""
    pairs = [(results.get("quarter"), best_peer(results)) for results in tasks.values()]
    each, pooled = _paired(pairs)
    rows = [
        [task, TITLES[peer.entrant], f"{peer.tokens:,}", f"{ours.allowance:,}", _points(gain)]
        if gain
        else [task, "", "", "", UNMEASURED]
        for task, (ours, peer), gain in zip(tasks, pairs, each, strict=True)
    ]
    rows.append(["Pooled", "", "", "", _points(pooled)])
    valid = pooled is not None and all(ours.allowance <= peer.tokens // 4 for ours, peer in pairs)
    all_peers = all(PEERS.keys() <= results.keys() for results in tasks.values())
    outcome = _outcome(any(gain and gain.after < gain.before for gain in each), valid and all_peers)
    table = _table(["A quarter", "Best peer", "Its tokens", "`--max-tokens`", "Hardwon's lead"], rows)
    return f"{table}\n\nWith a quarter of the best peer's tokens, behind it on no task: {outcome}."


def profile(tasks):
    ours = [results[name] for results in tasks.values() for name in ("learn", "quarter") if name in results]
    parts = sorted({part for result in ours for part in result.profile})

    def cell(result, part):
        used = result.profile.get(part)
        return f"{used['tokens']:,} ({used['tokens'] / result.tokens:.0%}), {used['calls']}" if used else ""

    rows = [[part.capitalize(), *(cell(result, part) for result in ours)] for part in parts]
    rows.append(["The gate's verdict", *(f"`{result.details['verdict']}`" for result in ours)])
    columns = [result.task + ", a quarter" * (result.entrant == "quarter") for result in ours]
    return _table(["Hardwon's tokens, and calls", *columns], rows) if ours else ""


def notes(tasks):
    """Yield whatever breaks the terms of the race, and then how the results were got."""
    everyone = [result for results in tasks.values() for result in results.values()]
    for task, results in tasks.items():
        yield from (f"**{task}: {flag}**" for flag in flags(results))
    setups = [result.setup for result in everyone]
    yield from sorted(
        {f"Student: {setup['student']}, served by {setup['student_server']}." for setup in setups}
    )
    yield from sorted({f"Teacher: `{s['teacher']}` at {s['teacher_host']}." for s in setups if s["teacher"]})
    if versions := sorted({" ".join(pair) for result in everyone for pair in result.versions.items()}):
        yield f"Versions: {', '.join(versions)}."


def flags(results):
    ours, small, best = results.get("learn"), results.get("quarter"), best_peer(results)
    for name, result in results.items():
        if ours and _had_too_little(results, name):
            yield (
                f"{TITLES[name]} was allowed {result.allowance:,} tokens, less than twice Hardwon's "
                f"{ours.tokens:,}. Delete its result, and it goes on with more."
            )
        if name in PEERS and result.tokens < result.allowance:
            yield f"{TITLES[name]} ended at {result.tokens:,} of its {result.allowance:,} tokens."
        if ours and result.reply_limit < ours.reply_limit:
            yield f"{TITLES[name]} had a lower reply limit than Hardwon."
        if result.refused:
            yield f"The student's server turned down {result.refused} test requests of {TITLES[name]}."
        if result.details.get("stopped"):
            yield f"{TITLES[name]} did not finish. {result.details['stopped']}"
    if small and best and small.allowance > best.tokens // 4:
        yield f"`quarter` had more than a quarter of {TITLES[best.entrant]}'s tokens. Delete its result."


def _had_too_little(results, name):
    return name in PEERS and results[name].allowance < 2 * results["learn"].tokens


def _paired(pairs):
    """Return our lead on each task, and on all their cases together. A lead that lacks a result is None."""
    each = [ours and theirs and hardwon.compare(theirs.scores, ours.scores) for ours, theirs in pairs]
    if None in each:
        return each, None
    ours, theirs = (
        [score for result in side for score in result.scores] for side in zip(*pairs, strict=True)
    )
    return each, hardwon.compare(theirs, ours)


def _outcome(missed, complete):
    return "missed" if missed else "met" if complete else UNMEASURED


def _points(gain):
    if gain is None:
        return UNMEASURED
    return f"{(gain.after - gain.before) * 100:+.1f} ({gain.low * 100:+.1f} to {gain.high * 100:+.1f})"


def _table(header, rows):
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
