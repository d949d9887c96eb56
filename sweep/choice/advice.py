"""What to do, given the verdict, and the sweep that would sharpen it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from msgspec import Struct

from detector.data.dataset import Dataset
from detector.recipe import Preset
from sweep.choice.verdict import LEAST_AP, LEAST_BOXES, LEAST_UNITS, Lack, Verdict
from sweep.options import MAX_SEEDS, SHARES, Sweep
from sweep.trials.results import Threshold, TrialResult

Action = Literal["drop", "keep_all", "undecided"]
# Below this share of the validation frames, neighbours in training are only where a video was cut.
_WORRYING_LEAK = 0.1
WHY_UNTESTED: dict[Lack, str] = {
    "unfiltered": "no threshold in the grid keeps every frame, so there is nothing to compare with",
    "filtering": "no threshold in the grid drops a frame",
    "finished": "every threshold that drops frames was stopped early",
    "seeds": "one training at each threshold cannot tell a gain from chance",
    "validation": f"the validation frames show fewer than {LEAST_UNITS} separate scenes or groups",
    "boxes": f"the validation frames hold fewer than {LEAST_BOXES} boxes",
    "learning": f"the detectors learnt next to nothing (below {LEAST_AP} of 100 points)",
}


class Advice(Struct, frozen=True):
    action: Action
    bt: Threshold
    """What `export` and the model go by. 0 keeps every frame."""
    sentence: str
    next: str | None


class Evidence(NamedTuple):
    verdict: Verdict
    trials: Sequence[TrialResult]
    dataset: Dataset
    leaked: int
    """Validation frames whose video or group is also trained on."""
    model: str
    """What was trained, in words."""


def advise(evidence: Evidence, sweep: Sweep | None, preset: Preset) -> Advice:
    """Without the `sweep`, there is no command to give."""
    verdict, val = evidence.verdict, len(evidence.dataset.splits["val"])
    action: Action = "undecided" if verdict.lacks else "keep_all"
    sentences = [_what_to_do(evidence), f"This holds for {evidence.model}."]
    if verdict.lacks:
        sentences[1] = f"The sweep trained {evidence.model}."
    is_leaky = evidence.leaked >= _WORRYING_LEAK * val
    if is_leaky:
        sentences.append(
            f"Take care: {evidence.leaked:,} of the {val:,} validation frames come "
            "from a video or group that is also trained on, which flatters every score. "
            "--resplit mends that."
        )
    elif verdict.lacks in ("validation", "boxes") or _is_limited_by_validation(verdict):
        sentences.append("More labelled validation frames, from other scenes, would help most.")
    sharper = sweep and _sharper(evidence, sweep, is_leaky)
    command = sharper.command(preset, "blursweep run") if sharper and sharper != sweep else None
    if verdict.finding == "helps" and verdict.bt is not None:
        return Advice("drop", verdict.bt, " ".join(sentences), command)
    return Advice(action, 0, " ".join(sentences), command)


def _what_to_do(evidence: Evidence) -> str:
    verdict = evidence.verdict
    if verdict.lacks or not verdict.interval or verdict.gain is None:
        why = WHY_UNTESTED[verdict.lacks or "seeds"]
        return f"Keep all of your frames for now. This sweep cannot tell if dropping helps: {why}."
    kept = next(trial.train_images for trial in evidence.trials if trial.bt == verdict.bt)
    full = len(evidence.dataset.splits["train"])
    cut = f"the blurriest {full - kept:,} of {full:,} training frames"
    low, high = verdict.interval
    size = f"{abs(verdict.gain):.1f} points of 100"
    if verdict.finding == "helps":
        return (
            f"Drop {cut}: those with a blur score below {verdict.bt}. That made the detector more "
            f"accurate by {size}, and the true gain very likely lies between "
            f"{low:.1f} and {high:.1f}."
        )
    if verdict.finding == "hurts":
        return (
            f"Keep all of your frames. Even the best cut, which drops {cut}, made the detector "
            f"less accurate by {size}, which is more than chance."
        )
    return (
        f"Keep all of your frames. The most promising cut, which drops {cut}, made no clear "
        f"difference to the detector. Its effect very likely lies between a loss of {-low:.1f} "
        f"and a gain of {high:.1f} points of accuracy, out of 100."
    )


def _is_limited_by_validation(verdict: Verdict) -> bool:
    return verdict.finding == "no_clear_effect" and (verdict.from_validation or 0) > 0.5


def _sharper(evidence: Evidence, sweep: Sweep, is_leaky: bool) -> Sweep:
    if sweep.seeds == 1:
        sweep = replace(sweep, seeds="auto")
    if is_leaky and not sweep.dataset.resplit:
        return replace(sweep, dataset=replace(sweep.dataset, resplit=True))
    match evidence.verdict.lacks or evidence.verdict.finding:
        case "unfiltered":
            return replace(sweep, grid=f"0,{sweep.grid}")
        case "filtering":
            return replace(sweep, grid=SHARES)
        case "finished":
            return replace(sweep, early_stop=False)
        case "learning":  # another recipe, and so another folder
            steps = max(700, 4 * max(trial.steps for trial in evidence.trials))
            return replace(sweep, recipe=replace(sweep.recipe, steps=steps, epochs=None), out=None)
        case "no_clear_effect" if sweep.seeds == "auto":
            return replace(sweep, fresh_seeds=min(2 * sweep.fresh_seeds, MAX_SEEDS))
        case "no_clear_effect":
            return replace(sweep, seeds=min(2 * int(sweep.seeds), MAX_SEEDS))
    return sweep
