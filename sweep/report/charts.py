"""The report's charts, as SVG that takes its colours from the page and reads at a phone's width."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import NamedTuple, ParamSpec

import matplotlib.style
import numpy as np
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from detector.history import Curve
from sweep.outputs.comparisons import Comparison
from sweep.report.analysis import Gain
from sweep.trials.results import distinct_conditions

Given = ParamSpec("Given")
# Each stands for the page's colour of that name, which follows dark mode.
_COLOURS = {
    name: f"#0000f{n}" for n, name in enumerate(("ink", "soft", "rule", "main", "good", "bad"))
}
_INK, _SOFT, _RULE, _MAIN, _GOOD, _BAD = _COLOURS.values()
_CURVES = ("#4e9bd8", "#e69f00", "#20a87d", "#cc79a7", "#d55e00", "#8f7fe0")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "the same each time",
    "text.parse_math": False,
    "font.size": 10,
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "ytick.labelcolor", "xtick.labelcolor"], _INK
    ),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], _SOFT),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "grid.color": _RULE,
    "axes.axisbelow": True,
    "lines.solid_capstyle": "butt",  # or an interval would seem wider than it is
    "legend.handlelength": 1.2,
    "legend.columnspacing": 1,
}
_WIDTH_INCHES = 4.1
_LARGEST = 1e100


class Curves(NamedTuple):
    label: str
    loss: Curve
    val_ap: Curve


def _chart(draw: Callable[Given, tuple[Axes, str]]) -> Callable[Given, Markup]:
    """`draw` also returns what the chart shows, in words."""

    @wraps(draw)
    def as_svg(*arguments: Given.args, **options: Given.kwargs) -> Markup:
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser sets the text
            axes, words = draw(*arguments, **options)
            figure, text = axes.get_figure(root=True), io.StringIO()
            assert figure
            figure.savefig(text, format="svg", transparent=True)
        svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", text.getvalue(), flags=re.S)
        box, body = re.split(r'<svg[^>]*(viewBox="[^"]*")[^>]*>', svg)[1:]
        body = re.sub(
            r' id="(figure|patch|axes|text|line2d|matplotlib|[xy]tick|legend)[^"]*"', "", body
        )
        for name, colour in _COLOURS.items():
            body = body.replace(f": {colour}", f": var(--{name})")
        return Markup(f'<svg {box} role="img" aria-label="{escape(words)}">{body}')

    return as_svg


@_chart
def gain_chart(gains: Sequence[Gain]) -> tuple[Axes, str]:
    axes = _axes(0.95 + 0.5 * len(gains))
    for row, gain in enumerate(gains):
        colour = {"helps": _GOOD, "hurts": _BAD}.get(gain.finding, _MAIN)
        colour = _SOFT if gain.is_rough else colour
        if gain.interval:
            width = 1.5 if gain.is_rough else 4
            axes.plot(
                gain.interval, [row] * 2, color=colour, linewidth=width, gid=f"interval-{row}"
            )
        face = "none" if gain.is_rough else colour
        axes.plot(gain.gain, row, "o", color=colour, mfc=face, markersize=8, gid=f"gain-{row}")
    axes.axvline(0, color=_INK, linewidth=1)
    reach = 1.1 * max(abs(end) for gain in gains for end in (gain.gain, *(gain.interval or ())))
    axes.set(xlim=(-(reach or 1), reach or 1), ylim=(len(gains) - 0.5, -0.5))
    axes.set_yticks(range(len(gains)), [f"{g.change:.20}\n{g.detail:.20}".strip() for g in gains])
    axes.xaxis.set_major_locator(MaxNLocator(4, symmetric=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:+.3g}" if x else "0"))
    axes.set_xlabel("← worse · points of AP · better →")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return axes, "; ".join(f"{g.change} {g.detail}: {g.gain:+.1f} points" for g in gains)


@_chart
def ap_chart(comparison: Comparison, scale: Sequence[float]) -> tuple[Axes, str]:
    """`scale` holds every comparison's APs, so that all of these charts have one."""
    axes, distinct = _axes(2.7), distinct_conditions(comparison.conditions)
    arms = [condition.first for condition in distinct]
    places = {arm.identity.in_any_recipe: n for n, arm in enumerate(arms)}
    trials = [trial for condition in distinct for trial in condition.trials]
    first_seeds = [trial for trial in trials if not trial.fresh]
    is_screened = len(first_seeds) < len(trials)
    for shown, colour, face, shift, label in (
        (
            first_seeds,
            _MAIN,
            "none" if is_screened else _MAIN,
            0,
            "screening" if is_screened else "one training",
        ),
        ([trial for trial in trials if trial.fresh], _MAIN, _MAIN, 0, "fresh seed"),
        (
            [t for condition in comparison.controls for t in condition.trials],
            _BAD,
            _BAD,
            0.15,
            "random control",
        ),
    ):
        located = ((places.get(t.identity.controlled.in_any_recipe), t.val) for t in shown)
        if points := [(x + shift, val["ap"]) for x, val in located if val and x is not None]:
            xs, ys = zip(*points, strict=True)
            axes.plot(xs, ys, "o", color=colour, mfc=face, alpha=0.7, label=label)
    labels = [str(arm.bt) if comparison.measure else comparison.heading(arm) for arm in arms]
    every = math.ceil(len(arms) * (1 + max(map(len, labels))) / 36)
    axes.set_xticks(range(0, len(arms), every), labels[::every])
    margin = 0.1 * (max(scale) - min(scale)) or 1
    axes.set(xlim=(-0.5, len(arms) - 0.5), ylim=(min(scale) - margin, max(scale) + margin))
    axes.set(
        xlabel=f"{comparison.measure:.24} BT" if comparison.measure else "", ylabel="validation AP"
    )
    axes.grid(axis="y")
    _legend(axes)
    return axes, f"The validation AP of each training{comparison.title_end}"


@_chart
def curve_chart(curves: Sequence[Curves], field: str, name: str) -> tuple[Axes, str]:
    axes = _axes(3.0)
    labels = list(dict.fromkeys(curve.label for curve in curves))[: len(_CURVES)]
    for curve in curves:
        if curve.label in labels and (points := getattr(curve, field)):
            colour, label = _CURVES[labels.index(curve.label)], f"{curve.label:.20}"
            marker = "." if len(points) == 1 else ""
            axes.plot(*zip(*points, strict=True), color=colour, lw=1.3, marker=marker, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(xlabel="step", ylabel=name)
    axes.grid(axis="y")
    _legend(axes)
    return axes, f"The {name} over time"


@_chart
def score_histogram(
    scores: Sequence[float], comparison: Comparison, *, is_of_blur: bool
) -> tuple[Axes, str]:
    """Scores that span orders of magnitude get a log scale that still has room for 0."""
    axes = _axes(2.9)
    thresholds = [c.first.bt for c in comparison.conditions if c.first.role == "candidate"]
    is_log = min(scores) >= 0 and max(scores) > 10 * max(1, float(np.median(scores)) / 2)
    place: Callable[[float], float] = math.log1p if is_log else float
    places = np.clip([*map(place, scores)], -_LARGEST, _LARGEST)
    room = 1e-6 * abs(places).max() + 1 / _LARGEST  # or nearly equal scores leave none for bins
    counts, edges = np.histogram(places, 48, (places.min() - room, places.max() + room))
    axes.stairs(counts, edges, fill=True, color=_MAIN, alpha=0.45)
    if is_log:
        ticks = [s for s in (0, *(10**e for e in range(8))) if edges[0] <= place(s) <= edges[-1]]
        axes.set_xticks([*map(place, ticks)], [f"{tick:,}" for tick in ticks])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    top = axes.secondary_xaxis("top")
    top.spines["top"].set_visible(False)
    labelled: list[float] = []
    for bt in thresholds:
        axes.axvline(place(bt), color=_BAD, linewidth=1, linestyle="--")
        if not labelled or place(bt) - place(labelled[-1]) > 0.065 * (edges[-1] - edges[0]):
            labelled.append(bt)
    top.set_xticks([*map(place, labelled)], [f"BT={bt}" for bt in labelled], rotation=90)
    top.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    meaning = " (higher is sharper)" if is_of_blur else ""
    axes.set(xlabel=f"{comparison.measure:.20} score{meaning}", ylabel="frames")
    return axes, f"The {comparison.measure} scores of the training frames"


def _axes(height_inches: float) -> Axes:
    return Figure((_WIDTH_INCHES, height_inches), layout="constrained").subplots()


def _legend(axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if distinct := dict(zip(labels, handles, strict=True)):
        columns = 2 if max(map(len, distinct)) > 9 else 3
        axes.figure.legend(distinct.values(), distinct, loc="outside upper center", ncols=columns)
