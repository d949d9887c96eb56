"""The paper's Tables 2 to 4, from a result, for the terminal and the report alike."""

from collections.abc import Callable, Sequence
from statistics import fmean

from blur.support.table import Table
from detector.metrics.coco import Metrics
from sweep.recipe_flags import Varied
from sweep.result import Result, TrialResult

_SUMMARIES: dict[str, Callable[[Metrics], float]] = {
    "AP": lambda metrics: metrics["ap"],
    "AP50": lambda metrics: metrics["ap50"],
    "AP75": lambda metrics: metrics["ap75"],
}


def winning_recipe(result: Result) -> Varied:
    return (result["best"] or result["trials"][0]).get("varied", {})


def by_threshold(
    result: Result, arm: str = "filtered", varied: Varied | None = None
) -> dict[float, list[TrialResult]]:
    """Each threshold's seeds, in one arm of one recipe: by default the winning one."""
    varied = winning_recipe(result) if varied is None else varied
    cells: dict[float, list[TrialResult]] = {}
    for trial in result["trials"]:
        if trial["arm"] == arm and trial.get("varied", {}) == varied:
            cells.setdefault(trial["bt"], []).append(trial)
    return cells


def subsets_table(result: Result) -> Table:
    trials = [seeds[0] for seeds in by_threshold(result).values()]
    counts = [
        ("images", [trial["train_images"] for trial in trials]),
        ("  with no box", [trial["train_empty_images"] for trial in trials]),
        *((f"{n} boxes", [t["train_boxes"][n] for t in trials]) for n in trials[0]["train_boxes"]),
        ("steps", [trial["steps"] for trial in trials]),
    ]
    rows = [[label, *map(str, row)] for label, row in counts]
    return Table(
        _titled("Table 2. The training set at each threshold", result), _header(result), rows
    )


def validation_table(result: Result) -> Table:
    cells = list(by_threshold(result).values())
    seeds = len(cells[0])
    scored = next((trial["val"] for trial in result["trials"] if "val" in trial), None)
    rows = [[label, *_means(cells, pick)] for label, pick in _figures(scored)]
    if seeds > 1:
        for seed in range(seeds):
            rows.append([f"AP, seed {seed}", *_means([[cell[seed]] for cell in cells])])
    if controls := list(by_threshold(result, "control").values()):
        rows.append(["AP, random control", *_means(controls)])
    recipes = {repr(t["varied"]): t["varied"] for t in result["trials"] if "varied" in t}
    for varied in recipes.values():
        label = ", ".join(f"{name}={value}" for name, value in varied.items())
        rows.append(
            [f"AP with {label}", *_means(list(by_threshold(result, varied=varied).values()))]
        )
    title = "Table 3. Validation AP" + f", the mean of {seeds} seeds" * (seeds > 1)
    return Table(_titled(title, result), _header(result), rows)


def winner_table(result: Result) -> Table:
    best = result["best"]
    assert best
    splits = {"val": best["val"]} | ({"test": best["test"]} if best["test"] else {})
    names = sorted({name for metrics in splits.values() for name in metrics["per_class"]})
    rows = [
        [label, *(f"{pick(m):.2f}" for m in splits.values())] for label, pick in _SUMMARIES.items()
    ]
    for name in names:
        aps = (metrics["per_class"].get(name) for metrics in splits.values())
        rows.append([f"AP, {name}", *("-" if ap is None else f"{ap:.2f}" for ap in aps)])
    title = f"Table 4. The winner, BT={best['bt']}, seed {best['seed']}"
    return Table(_titled(title, result), ["", *splits], rows)


def _figures(example: Metrics | None) -> list[tuple[str, Callable[[Metrics], float]]]:
    def of_class(name: str) -> Callable[[Metrics], float]:
        return lambda metrics: metrics["per_class"][name]

    names = example["per_class"] if example else ()
    return [*_SUMMARIES.items(), *((f"AP, {name}", of_class(name)) for name in names)]


def _means(
    cells: Sequence[Sequence[TrialResult]], pick: Callable[[Metrics], float] = _SUMMARIES["AP"]
) -> list[str]:
    return [
        next((trial["status"] for trial in cell if "val" not in trial), None)
        or f"{fmean(pick(trial['val']) for trial in cell):.2f}"
        for cell in cells
    ]


def _header(result: Result) -> list[str]:
    return ["", *(f"BT={bt}" for bt in by_threshold(result))]


def _titled(title: str, result: Result) -> str:
    return title + " (synthetic data)" * result["dataset"]["synthetic"]
