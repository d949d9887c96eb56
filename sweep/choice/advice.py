"""What to do, given the verdict, and the sweep that would sharpen it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from msgspec import Struct

from blur.measures import LAPLACIAN, MOTION
from detector.data.dataset import Dataset
from detector.recipe import PRESETS, Preset
from sweep.choice.verdict import LEAST_AP, LEAST_BOXES, LEAST_UNITS, Lack, Verdict
from sweep.options import MAX_SEEDS, SHARES, Sweep
from sweep.trials.results import Threshold, TrialResult

Action = Literal["drop", "augment", "restore", "keep_all", "undecided"]
_ACTIONS: dict[str, Action] = {"filtered": "drop", "augmented": "augment", "restored": "restore"}
# Below this share of the validation frames, neighbours in training are only where a video was cut.
_WORRYING_LEAK = 0.1
WHY_UNTESTED: dict[Lack, str] = {
    "unfiltered": "no threshold in the grid keeps every frame, so there is nothing to compare with",
    "filtering": "no threshold in the grid drops a frame",
    "finished": "every candidate was stopped early",
    "seeds": "one training at each threshold cannot tell a gain from chance",
    "validation": f"the validation frames show fewer than {LEAST_UNITS} separate scenes or groups",
    "boxes": f"the validation frames hold fewer than {LEAST_BOXES} boxes",
    "learning": f"the detectors learnt next to nothing (below {LEAST_AP} of 100 points)",
}


class Advice(Struct, frozen=True):
    action: Action
    measure: str
    bt: Threshold
    """The cut, if the action is `drop`, and otherwise 0."""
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
    astray: Sequence[str] = ()
    """What the Laplacian follows here other than blur."""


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
    if evidence.astray:
        sentences.append(
            f"On these frames the blur score also follows {' and '.join(evidence.astray)}, so a "
            "cut by the motion score may do better."
        )
    sharper = sweep and _sharper(evidence, sweep, is_leaky)
    command = sharper.command(preset, "blursweep run") if sharper and sharper != sweep else None
    measure, bt = verdict.measure or evidence.trials[0].measure, 0.0
    if verdict.finding == "helps" and verdict.leader:
        action, bt = _ACTIONS[verdict.leader.kind], verdict.leader.bt
    return Advice(action, measure, bt or 0, " ".join(sentences), command)


def _what_to_do(evidence: Evidence) -> str:
    verdict = evidence.verdict
    if verdict.lacks or not verdict.interval or verdict.gain is None:
        why = WHY_UNTESTED[verdict.lacks or "seeds"]
        return f"Keep all of your frames for now. This sweep cannot tell if a change helps: {why}."
    (order, change), (low, high) = _leaders_change(evidence), verdict.interval
    size = f"{abs(verdict.gain):.1f} points of 100"
    if verdict.finding == "helps":
        return (
            f"{order}. That made the detector more accurate by {size}, and the true gain very "
            f"likely lies between {_points(low)} and {_points(high)}."
        )
    if verdict.finding == "hurts":
        return (
            f"Keep all of your frames. Even the best change, {change}, made the detector "
            f"less accurate by {size}, which is more than chance."
        )
    return (
        f"Keep all of your frames. The most promising change, {change}, made no clear "
        f"difference to the detector. Its effect very likely lies between a loss of {_points(low)} "
        f"and a gain of {_points(high)} points of accuracy, out of 100."
    )


def _points(size: float) -> str:
    """So that an interval which only just reaches past 0 does not seem to end there."""
    return f"{abs(size):.{2 if abs(size) < 0.1 else 1}f}"


def _leaders_change(evidence: Evidence) -> tuple[str, str]:
    """As an order, and as a phrase."""
    leader = evidence.verdict.leader
    trial = next(t for t in evidence.trials if t.identity.in_any_recipe == leader)
    if trial.arm == "augmented":
        trails = f"with trails of up to {trial.shake:.1%} of a frame's shorter side"
        order = f"Keep all of your frames, and blur half of them at random while training, {trails}"
        return order, "blurring frames at random while training"
    if trial.arm == "restored":
        order = "Restore all of your frames with the tool that you tried, and every new frame too"
        return order, "using the restored frames"
    full = len(evidence.dataset.splits["train"])
    count = f"{full - trial.train_images:,} of {full:,} training frames"
    if trial.measure == LAPLACIAN:
        cut, score = f"the blurriest {count}", "blur score"
        return f"Drop {cut}: those with a {score} below {trial.bt}", f"dropping {cut}"
    those = f"whose {trial.measure} score is below {trial.bt}"
    return f"Drop the {count} {those}", f"dropping the {count} {those}"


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
            steps = max(
                PRESETS["quick"].steps or 0, 4 * max(trial.steps for trial in evidence.trials)
            )
            return replace(sweep, recipe=replace(sweep.recipe, steps=steps, epochs=None), out=None)
        case _ if evidence.astray:
            return replace(
                sweep,
                measure=(*sweep.measure, MOTION),
                grid=sweep.grid if "%" in sweep.grid else SHARES,
            )
        case "no_clear_effect" if sweep.seeds == "auto":
            return replace(sweep, fresh_seeds=min(2 * sweep.fresh_seeds, MAX_SEEDS))
        case "no_clear_effect":
            return replace(sweep, seeds=min(2 * int(sweep.seeds), MAX_SEEDS))
    return sweep
