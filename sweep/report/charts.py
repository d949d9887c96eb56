"""The report's charts, as plain shapes in SVG coordinates. The template draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from detector.train.training import Curve
from sweep.outputs.result import Result

Point = tuple[float, float]
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 16, 22, 44
# Viridis without its palest end: the hue tells the order of the thresholds.
_RAMP = [(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (220, 190, 30)]
_INK, _CONTROL, _WINNER = "#1f5fa8", "#c26a00", "#0b7a4b"
_MOST_CURVES = 40


class Curves(NamedTuple):
    bt: float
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


def ap_chart(result: Result) -> Chart:
    """AP against BT: each seed, their mean, the control, and each gain's interval."""
    assert result.best and result.verdict
    filtered, control = (
        {c.first.bt: c.aps for c in result.cells(arm) if c.aps} for arm in ("filtered", "control")
    )
    means = {bt: fmean(aps) for bt, aps in filtered.items()}
    baseline = next((c.mean for c in result.cells() if c.first.role == "baseline" and c.aps), 0)
    intervals = {
        bt: (baseline + low, baseline + high) for bt, _, low, high in result.verdict.by_threshold
    }
    values = [v for group in (filtered, control, intervals) for row in group.values() for v in row]
    thresholds = [cell.first.bt for cell in result.cells()]
    chart = Chart(
        title="Validation AP against the blur threshold",
        x_label="blur threshold (BT)",
        y_label="validation AP",
        x_range=_padded(thresholds),
        y_range=_padded(values),
        x_ticks=[(bt, f"{bt:.4g}") for bt in thresholds[:: math.ceil(len(thresholds) / 12)]],
    )
    for bt, (low, high) in intervals.items():
        label = f"BT={bt}: {low:.2f} to {high:.2f}"
        chart.add("range", [(bt, low), (bt, high)], _INK, label, "95% interval, against unfiltered")
    if intervals:
        chart.add(
            "dashed", [(x, baseline) for x in chart.x_range], "#777", "unfiltered", "unfiltered"
        )
    nudge = (chart.x_range[1] - chart.x_range[0]) / 70
    for cells, colour, name, shift in (
        (control, _CONTROL, "control", nudge),
        (filtered, _INK, "filtered", 0),
    ):
        if cells:
            chart.add(
                "line",
                [(bt + shift, fmean(aps)) for bt, aps in cells.items()],
                colour,
                name,
                f"{name}, mean",
            )
        for bt, aps in cells.items():
            for seed, ap in enumerate(aps):
                label = f"BT={bt} {name}, seed {seed}: {ap:.2f}"
                chart.add("dot", [(bt + shift, ap)], colour, label, f"{name}, each seed")
    winner = result.best.bt
    chart.add("ring", [(winner, means[winner])], _WINNER, f"the winner, BT={winner}", "winner")
    return chart


def curve_charts(curves: Sequence[Curves]) -> list[Chart]:
    """Loss and validation AP over time, from each threshold's and seed's history."""
    curves = sorted(curves, key=lambda curve: curve.seed)[:_MOST_CURVES]
    thresholds = sorted({curve.bt for curve in curves})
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
        for (bt, seed, *_), curve in zip(curves, series, strict=True):
            colour = _ramp(thresholds.index(bt) / max(1, len(thresholds) - 1))
            chart.add("line", curve, colour, f"BT={bt}, seed {seed}", f"BT={bt}")
        charts.append(chart)
    return charts


def score_histogram(scores: Sequence[float], thresholds: Sequence[float]) -> Chart:
    """On a log scale that still has room for 0, since scores span four orders of magnitude."""
    counts, edges = np.histogram(
        np.log1p(scores), 60, (0, math.log1p(max(*scores, *thresholds, 1)))
    )
    round_scores = [0, *(m * 10**e for e in range(7) for m in (1, 2, 5))]
    chart = Chart(
        title="Blur scores of the training images",
        x_label="blur score (higher is sharper)",
        y_label="images",
        x_range=(0, float(edges[-1])),
        y_range=(0, 1.05 * float(counts.max())),
        x_ticks=[(math.log1p(s), f"{s:,}") for s in round_scores if math.log1p(s) <= edges[-1]],
        height=260,
    )
    for count, low, high in zip(
        counts.tolist(), edges[:-1].tolist(), edges[1:].tolist(), strict=True
    ):
        label = f"{count} images from {math.expm1(low):.1f} to {math.expm1(high):.1f}"
        chart.add("bar", [(low, count), (high, 0)], "#9dbbdd", label)
    for bt in thresholds:
        chart.add("rule", [(math.log1p(bt), 0)], _CONTROL, f"{bt:.3g}", "thresholds")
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
