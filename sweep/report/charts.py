"""The report's charts, as plain shapes in SVG coordinates. The template draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detector.train.training import Curve
from sweep.outputs.comparisons import Comparison, winning_cells
from sweep.outputs.result import Result

Point = tuple[float, float]
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 16, 22, 44
# Viridis without its palest end: the hue tells the order of the thresholds.
_RAMP = [(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (220, 190, 30)]
_INK, _CONTROL, _WINNER = "#1f5fa8", "#c26a00", "#0b7a4b"
_MOST_CURVES = 40


class Curves(NamedTuple):
    label: str
    seed: int
    loss: Curve
    val_ap: Curve


class Mark(NamedTuple):
    kind: str
    """line, dashed, dot, ring, range, bar or rule."""
    points: list[Point]
    colour: str
    label: str


@dataclass(kw_only=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    x_range: Point
    y_range: Point
    width: int = 880
    height: int = 330
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    legend: dict[str, tuple[str, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.left, self.right, self.top = _LEFT, self.width - _RIGHT, _TOP
        self.bottom = self.height - _BOTTOM
        self.x_ticks = [(self.x(at), text) for at, text in self.x_ticks or _ticks(*self.x_range)]
        self.y_ticks = [(self.y(at), text) for at, text in _ticks(*self.y_range)]

    def x(self, value: float) -> float:
        low, high = self.x_range
        return round(self.left + (self.right - self.left) * (value - low) / (high - low), 1)

    def y(self, value: float) -> float:
        low, high = self.y_range
        return round(self.bottom - (self.bottom - self.top) * (value - low) / (high - low), 1)

    def add(
        self,
        kind: str,
        points: Iterable[Sequence[float]],
        colour: str,
        label: str,
        legend: str = "",
    ) -> None:
        self.marks.append(Mark(kind, [(self.x(x), self.y(y)) for x, y in points], colour, label))
        if legend:
            self.legend[legend] = kind, colour


def ap_chart(result: Result, comparison: Comparison) -> Chart:
    """AP against BT, or by remedy: each seed, their mean, the control, and each gain's interval."""
    assert result.best and result.verdict
    measure, arms = comparison.measure, [cell.first for cell in comparison.cells]
    places = {arm.identity.in_any_recipe: arm.bt if measure else n for n, arm in enumerate(arms)}
    baseline = next((c.mean for c in comparison.cells if c.first.role == "baseline" and c.aps), 0)
    intervals = {
        places[c.identity]: (baseline + c.low, baseline + c.high)
        for c in result.verdict.candidates
        if c.identity in places
    }
    # Those of every comparison, so that all charts share about one scale.
    aps = [ap for cell in winning_cells(result) for ap in cell.aps]
    ticks = [
        (
            places[arm.identity.in_any_recipe],
            f"{arm.bt:.4g}" if measure else comparison.heading(arm),
        )
        for arm in arms
    ]
    chart = Chart(
        title=f"Validation AP{' against the blur threshold' if measure else ''}{comparison.aside}",
        x_label=f"blur threshold (BT){comparison.aside}" if measure else "remedy",
        y_label="validation AP",
        x_range=_padded(list(places.values())),
        y_range=_padded([*aps, *(end for ends in intervals.values() for end in ends)]),
        x_ticks=ticks[:: math.ceil(len(ticks) / 12)],
    )
    for x, (low, high) in intervals.items():
        label = f"{low:.2f} to {high:.2f}"
        chart.add("range", [(x, low), (x, high)], _INK, label, "95% interval, against unfiltered")
    if baseline:
        chart.add(
            "dashed", [(x, baseline) for x in chart.x_range], "#777", "unfiltered", "unfiltered"
        )
    nudge = (chart.x_range[1] - chart.x_range[0]) / 70
    for cells, colour, name, shift in (
        (comparison.controls, _CONTROL, "control", nudge),
        (comparison.cells, _INK, "filtered" if measure else "remedy", 0),
    ):
        placed = [
            (places[c.first.identity.controlled.in_any_recipe] + shift, c) for c in cells if c.aps
        ]
        if placed and measure:
            chart.add("line", [(x, c.mean) for x, c in placed], colour, name, f"{name}, mean")
        for x, cell in placed:
            for trial, ap in zip(cell.trials, cell.aps, strict=True):
                chart.add("dot", [(x, ap)], colour, f"{trial.name}: {ap:.2f}", f"{name}, each seed")
            if cell.first.identity == result.best.identity:
                chart.add("ring", [(x, cell.mean)], _WINNER, "the winner", "winner")
    return chart


def curve_charts(curves: Sequence[Curves]) -> list[Chart]:
    """Loss and validation AP over time, from each arm's and seed's history."""
    curves = sorted(curves, key=lambda curve: curve.seed)[:_MOST_CURVES]
    labels = list(dict.fromkeys(curve.label for curve in curves))
    charts = []
    for name, series in (
        ("training loss", [curve.loss for curve in curves]),
        ("validation AP", [curve.val_ap for curve in curves]),
    ):
        points = [point for curve in series for point in curve]
        chart = Chart(
            title=f"The {name} over time",
            x_label="step",
            y_label=name,
            x_range=(0, max(step for step, _ in points)),
            y_range=_padded([value for _, value in points]),
            width=430,
            height=280,
        )
        for (label, seed, *_), curve in zip(curves, series, strict=True):
            colour = _ramp(labels.index(label) / max(1, len(labels) - 1))
            chart.add("line", curve, colour, f"{label}, seed {seed}", label)
        charts.append(chart)
    return charts


def score_histogram(scores: Sequence[float], comparison: Comparison) -> Chart:
    """Scores that span orders of magnitude get a log scale that still has room for 0."""
    thresholds = [cell.first.bt for cell in comparison.cells]
    every = [*scores, *thresholds]
    is_log = min(every) >= 0 and max(every) > 10 * max(1, float(np.median(scores)) / 2)
    place, score_at = (math.log1p, math.expm1) if is_log else (float, float)
    counts, edges = np.histogram([*map(place, scores)], 60, (place(min(every)), place(max(every))))
    low, high = float(edges[0]), float(edges[-1])
    round_scores = [0, *(m * 10**e for e in range(7) for m in (1, 2, 5))] if is_log else []
    chart = Chart(
        title=f"The {comparison.measure} scores of the training images",
        x_label=f"{comparison.measure} score (higher is sharper)",
        y_label="images",
        x_range=(low, high),
        y_range=(0, 1.05 * float(counts.max())),
        x_ticks=[(place(s), f"{s:,}") for s in round_scores if low <= place(s) <= high],
        height=260,
    )
    for count, (left, right) in zip(counts.tolist(), pairwise(edges.tolist()), strict=True):
        label = f"{count} images from {score_at(left):.4g} to {score_at(right):.4g}"
        chart.add("bar", [(left, count), (right, 0)], "#9dbbdd", label)
    for bt in thresholds:
        chart.add("rule", [(place(bt), 0)], _CONTROL, f"{bt:.3g}", "thresholds")
    return chart


def _padded(values: Sequence[float]) -> Point:
    margin = 0.07 * (max(values) - min(values)) or 1
    return min(values) - margin, max(values) + margin


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(m * power for m in (1, 2, 5, 10) if (high - low) / (m * power) <= 6.01)
    return [
        (n * step, f"{n * step:,.6g}")
        for n in range(math.ceil(low / step), math.floor(high / step) + 1)
    ]


def _ramp(share: float) -> str:
    stops = np.linspace(0, 1, len(_RAMP))
    return "#" + "".join(
        f"{round(np.interp(share, stops, channel)):02x}" for channel in zip(*_RAMP, strict=True)
    )
