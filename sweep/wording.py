"""The plan and the outcome, in sentences."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from blur.support.table import Table, counted
from detector.data.problems import Kind
from detector.metrics.presence import Figures
from sweep.choice import Verdict
from sweep.plan import PERCENT_GRID, Plan, suggested_thresholds
from sweep.result import Result
from sweep.tables import subsets_table, validation_table, winner_table, winning_recipe

_PERCENTILES = (0, 1, 5, 10, 25, 50, 75, 90, 100)
_ALMOST_NOTHING = 0.05
_WHY_UNTESTED = {
    "unfiltered": "no threshold in the grid keeps every image, so add 0 to --grid",
    "filtering": f"no threshold in the grid drops an image, so try --grid {PERCENT_GRID}",
    "finished": "every filtering threshold was stopped early, so run again without --early-stop",
    "validation": "one validation image cannot show how much of that is chance",
    "seeds": "one seed cannot tell that from chance",
}


def describe_plan(plan: Plan, result: Result) -> str:
    train = plan.dataset.splits["train"]
    scores = [frame.score for frame in train]
    percentiles = Table(
        "Blur scores of the training images (higher is sharper)",
        ["percentile", *map(str, _PERCENTILES)],
        [["score", *(f"{value:.1f}" for value in np.percentile(scores, _PERCENTILES))]],
    )
    lines = [_sizes(plan, result["dataset"]["score_size"])]
    dropped = sum(score < plan.thresholds[-1] for score in scores) / len(scores)
    if dropped < _ALMOST_NOTHING and plan.thresholds[-1] > 0:
        lines.append(
            f"This grid drops almost nothing ({dropped:.1%} at most), so its trials will differ "
            f"mostly by chance. Try a percent grid: --grid {PERCENT_GRID} is BT "
            f"{', '.join(map(str, suggested_thresholds(scores)))} here."
        )
    shared = " (those with the same images train once)" * (len(plan.trainings) < len(plan.trials))
    recipe = result["recipe"]
    lines.append(
        f"{counted(len(plan.trials), 'trial')}, {counted(len(plan.trainings), 'training')}"
        f"{shared}: {_setting(result)}, {recipe['backbone']}, batch {recipe['batch_size']}, "
        f"equal {result['budget']}."
    )
    return "\n\n".join([str(percentiles), str(subsets_table(result)), "\n".join(lines)])


def describe_outcome(result: Result) -> str:
    assert result["verdict"]
    tables = [str(validation_table(result)), str(winner_table(result))]
    verdict = [result["verdict"]["sentence"], *verdict_notes(result)]
    return "\n\n".join([*tables, "\n".join(winner_notes(result)), "\n".join(verdict)])


def verdict_sentence(result: Result, verdict: Verdict) -> str:
    setting, gain, interval = _setting(result), verdict["gain"], verdict["interval"]
    against = f"{gain or 0:+.2f} AP against the unfiltered set"
    if interval is None:
        seen = "" if gain is None else f"BT={verdict['bt']} scored {against}, but "
        reason = _WHY_UNTESTED[verdict["lacks"]]
        return f"Whether filtering helps is untested ({setting}): {seen}{reason}."
    finding = {"helps": "helps", "hurts": "hurts"}.get(verdict["finding"], "has no clear effect")
    return (
        f"The best filtering threshold, BT={verdict['bt']}, {finding}: "
        f"{against}{_with_interval(interval)} ({setting})."
    )


def verdict_notes(result: Result) -> Iterator[str]:
    verdict = result["verdict"]
    assert verdict
    if verdict["finding"] == "no_clear_effect" and verdict["interval"]:
        loss, gain = map(abs, verdict["interval"])
        yield f"A gain of up to {gain:.2f} AP, or a loss of {loss:.2f}, could have been missed."
    if control := verdict.get("over_control"):
        lead = f"{control['gain']:+.2f} AP{_with_interval(control['interval'])}"
        yield f"Filtered minus control, a random subset of the same size: {lead}."
    if verdict.get("lacks") == "seeds":
        yield f"To add seeds, keeping what is trained: {result['command']} --seeds 3"


def winner_notes(result: Result) -> Iterator[str]:
    best = result["best"]
    assert best
    presence = best["presence"]
    level = presence["chosen_by"]
    at = f"confidence {presence['confidence']:.2f}, chosen by {level}-level F1 on validation"
    if best["test"] is None:
        yield "The dataset has no test split, so the sweep ends at the choice."
        yield f"A frame counts as present from {at}."
    elif presence["test_frames"]:
        yield f"Present or not, per test frame: {_figures(presence['test_frames'])} ({at})."
    elif presence["test_boxes"]:
        split = "Validation" if level == "box" else "Test"
        yield f"{split} has no empty frames, so the frame-level figures cannot be measured."
        yield f"Per test box, at IoU 0.5: {_figures(presence['test_boxes'])} ({at})."
    if result["tested_models"] > 1:
        yield f"{result['tested_models']} models in this folder have been run on the test split."
    for kind in (Kind.copy_across_splits, Kind.group_across_splits):
        if count := result["dataset"]["problem_counts"].get(kind.name):
            yield f"{kind.value}: {count:,}."


def _setting(result: Result) -> str:
    varied = winning_recipe(result) if result["best"] else {}
    size = (result["recipe"] | varied)["image_size"]
    words = [f"{result['preset']} preset at {size} px", *(f"{k}={v}" for k, v in varied.items())]
    return ", ".join(words + ["synthetic data"] * result["dataset"]["synthetic"])


def _sizes(plan: Plan, score_size: int | None) -> str:
    sizes = Counter((frame.width, frame.height) for frame in plan.dataset.splits["train"])
    common = [f"{width}×{height} ({count:,})" for (width, height), count in sizes.most_common(4)]
    others = f" and {counted(len(sizes) - 4, 'other size')}" * (len(sizes) > 4)
    text = f"Image sizes: {', '.join(common)}{others}."
    if score_size:
        return f"{text} All are scored with the longer side at {score_size} px."
    if max(map(max, sizes)) > 1.25 * min(map(max, sizes)):
        return f"{text} The score depends on size: --score-size N scores all at one."
    return text


def _with_interval(interval: list[float] | None) -> str:
    return f", with a 95% interval of {interval[0]:+.2f} to {interval[1]:+.2f}" if interval else ""


def _figures(figures: Figures) -> str:
    return "precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}".format(**figures)
