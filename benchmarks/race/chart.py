"""The chart: test score against the tokens of learning, with a panel for each task."""

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter
from matplotlib.transforms import ScaledTranslation
from results import BASELINES, PEERS, TITLES

from hardwon.core.gate import mean_interval

# The background is transparent, and each of these stands out on both white and near-black.
OURS, PEER, GREY = "#2f81f7", "#c9690c", "#768390"
STYLE = {
    "font.size": 10,
    "svg.hashsalt": "race",
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], GREY),
}
MARKERS = dict(zip(TITLES, "oD^vsP<>X", strict=True))
LABEL_HEIGHT = 0.062


def draw(tasks, file, background="none"):
    """Write the chart. `tasks` has each task's results by entrant."""
    most = max(result.tokens for results in tasks.values() for result in results.values())
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(8.6, 0.5 + 3.3 * len(tasks)), layout="constrained", facecolor=background)
        figure.get_layout_engine().set(h_pad=0.12, w_pad=0.1)
        panels = figure.subplots(len(tasks), squeeze=False)[:, 0]
        for axes, (task, results) in zip(panels, tasks.items(), strict=True):
            _panel(axes, task, results, max(most, 1000))
        panels[-1].set_xlabel("Tokens spent on learning: student and teacher, with Hardwon's gate")
        figure.savefig(file, dpi=110, metadata={"Date": None, "Creator": None})


def _panel(axes, task, results, most):
    axes.set(xlim=(-0.04 * most, 1.04 * most), ylim=(0, 1), facecolor="none")
    axes.set_ylabel("Test score, with its 95% interval")
    axes.set_title(task, loc="left", fontweight="bold", fontsize=12)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda tokens, _: f"{tokens / 1000:g}k" if tokens else "0"))
    axes.text(1.05, 1.04, "Score, entrant (prompt tokens an answer)", fontsize=8, transform=axes.transAxes)
    if missing := [title for name, title in TITLES.items() if name not in results]:
        text = f"Unmeasured: {'; '.join(missing)}" if len(missing) < 4 else f"{len(missing)} unmeasured"
        axes.set_title(text, loc="right", fontsize=8)
    ranked = sorted(results.values(), key=lambda result: result.score)
    for result, height in zip(ranked, _spread([result.score for result in ranked]), strict=True):
        _entrant(axes, result, height)


def _entrant(axes, result, label_height):
    name, (low, high) = result.entrant, mean_interval(result.scores)
    colour = PEER if name in PEERS else GREY if name in BASELINES else OURS
    # The baselines all spend nothing, so they stand side by side.
    shift = 5 * (list(BASELINES).index(name) - 1) if name in BASELINES else 0
    aside = ScaledTranslation(shift / 72, 0, axes.figure.dpi_scale_trans)
    point = {"color": colour, "transform": axes.transData + aside}
    axes.plot([result.tokens] * 2, [low, high], linewidth=1.3, alpha=0.7, **point)
    marker = {"marker": MARKERS[name], "markersize": 6.5, "clip_on": False}
    axes.plot(result.tokens, result.score, **marker, **point)
    left, right = axes.get_xlim()
    margin = axes.get_yaxis_transform()
    leader = [(result.tokens - left) / (right - left), 1, 1.04], [result.score, result.score, label_height]
    axes.plot(*leader, ":", color=colour, linewidth=0.8, transform=margin, clip_on=False)
    axes.plot(1.055, label_height, color=colour, transform=margin, **marker)
    label = f"{result.score:.0%}  {TITLES[name]} ({result.prompt_tokens:,.0f})"
    weight = "bold" if colour == OURS else "normal"
    axes.text(1.08, label_height, label, color=colour, fontweight=weight, va="center", transform=margin)


def _spread(heights):
    """Return the nearest heights, in rising order and within the panel, at which no labels overlap."""
    heights = list(heights)
    for index, height in enumerate(heights):
        heights[index] = max(height, heights[index - 1] + LABEL_HEIGHT if index else LABEL_HEIGHT / 2)
    return [min(height, 1 - LABEL_HEIGHT * (len(heights) - i - 0.5)) for i, height in enumerate(heights)]
