"""What to do, given the verdict, in words for someone who has not read the method."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from blur.measures import BRIGHTNESS, LAPLACIAN
from blur.support.console import counted
from blur.support.values import grouped
from detector.data.dataset import Dataset
from sweep.choice.held_out import LEAST_BOXES, LEAST_UNITS
from sweep.choice.judging import LEAST_AP
from sweep.choice.verdict import Lack, Verdict
from sweep.choice.winner import winning_conditions
from sweep.remedies import REMEDIES
from sweep.scores.survey import Surveyed
from sweep.trials.results import Condition, Threshold, TrialResult

# Below this share of the validation frames, neighbours in training are only where a video was cut.
_MOST_HARMLESS_LEAKAGE = 0.1
WHY_UNTESTED: dict[Lack, str] = {
    "unfiltered": "no threshold in the grid keeps every frame, so there is nothing to compare with",
    "filtering": "no threshold in the grid drops a frame",
    "finished": "every candidate was stopped early",
    "seeds": "one training at each threshold cannot tell a gain from chance",
    "randomness": "two seeds gave the very same detections, so the trainer ignores its seed",
    "validation": f"the held-out frames show fewer than {LEAST_UNITS} separate scenes or groups",
    "boxes": f"the held-out frames hold fewer than {LEAST_BOXES} boxes",
    "learning": f"the detectors learnt next to nothing (below {LEAST_AP} of 100 points)",
}


class Outlook(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The most that the next sweep would cost, and what it would give."""

    sentence: str
    trainings: int = 0
    seconds: int = 0
    half_width: float | None = None


class Advice(Struct, frozen=True):
    action: str
    """`drop`, `keep_all`, `undecided`, or that of a remedy."""
    measure: str
    bt: Threshold
    """The cut, if the action is `drop`, and otherwise 0."""
    headline: str
    sentence: str
    """All of it: how much blur there is, the headline, and the reasons."""
    next: str | None
    outlook: Outlook | None = None
    tried: list[str] = []
    """A line on each measure and remedy."""


class Evidence(NamedTuple):
    verdict: Verdict
    trials: Sequence[TrialResult]
    dataset: Dataset
    leaked: int
    """Validation frames whose video or group is also trained on."""
    model: str
    """What was trained, in words."""
    confounders: Sequence[str] = ()
    """What the Laplacian follows here other than blur."""
    survey: Surveyed | None = None

    @property
    def leader(self) -> TrialResult:
        return next(t for t in self.trials if t.identity.in_any_recipe == self.verdict.leader)

    def dropped_by(self, trial: TrialResult) -> float:
        """The share of the training frames that it leaves out."""
        return 1 - trial.train_images / len(self.dataset.splits["train"])

    @property
    def dropped(self) -> float:
        return self.dropped_by(self.leader)

    @property
    def is_leaky(self) -> bool:
        return self.leaked >= _MOST_HARMLESS_LEAKAGE * len(self.dataset.splits["val"])


class _Change(NamedTuple):
    action: str
    order: str
    name: str
    phrase: str


def advise(evidence: Evidence, command: str | None, outlook: Outlook | None) -> Advice:
    verdict = evidence.verdict
    action = "undecided" if verdict.lacks else "keep_all"
    bt: Threshold = 0
    if verdict.finding == "helps":
        action, bt = _leaders_change(evidence).action, verdict.bt or 0
    measure = verdict.measure or evidence.trials[0].measure
    opening = [evidence.survey.sentence] if evidence.survey else []
    headline, reason = _what_to_do(evidence)
    sentence = " ".join([*opening, headline, reason, *_caveats(evidence)])
    return Advice(action, measure, bt, headline, sentence, command, outlook, [*_tried(evidence)])


def _what_to_do(evidence: Evidence) -> tuple[str, str]:
    """The headline, and its reason."""
    verdict = evidence.verdict
    if verdict.lacks or not verdict.interval or verdict.gain is None:
        why = WHY_UNTESTED[verdict.lacks or "seeds"]
        return (
            "Keep all of your frames for now.",
            f"This sweep cannot tell if a change helps: {why}.",
        )
    change, (low, high) = _leaders_change(evidence), verdict.interval
    scale = "of 100"
    if verdict.baseline_ap is not None:
        scale += f", where keeping every frame scores {verdict.baseline_ap:.1f}"
    if verdict.finding == "helps":
        return f"{change.order}.", (
            f"That made the detector more accurate by {verdict.gain:.1f} points "
            f"{scale}. The true gain very likely lies between {_points(low)} and {_points(high)}."
        )
    if verdict.finding == "hurts":
        return f"Keep all of your frames: {change.name} does harm.", (
            f"Even the best change, {change.phrase}, made the detector less accurate by "
            f"{-verdict.gain:.1f} points {scale}. The true loss very likely lies between "
            f"{_points(high)} and {_points(low)}."
        )
    headline = (
        f"Keep all of your frames: {change.name} gains at most {_points(high)} points."
        if verdict.settled
        else f"This sweep could not tell whether {change.name} helps, so keep all frames for now."
    )
    return headline, (
        f"The effect of the most promising change, {change.phrase}, very likely lies "
        f"between a loss of {_points(low)} and a gain of {_points(high)} points {scale}."
    )


def _caveats(evidence: Evidence) -> Iterator[str]:
    verdict, folds = evidence.verdict, evidence.verdict.folds
    is_cut_advised = verdict.finding == "helps" and verdict.measure == LAPLACIAN
    if is_cut_advised and evidence.survey and evidence.dropped > 2 * evidence.survey.blurry:
        yield "Most of those frames are not blurry, so the gain may have another cause."
    if folds and folds.overruled:
        yield (
            f"The gain is {folds.on_validation:+.1f} on validation and {folds.on_folds:+.1f} on "
            "held-out training frames. That is too far apart for chance, so the two splits differ "
            "in their labels or their frames, and validation alone decides."
        )
    yield f"{'The sweep trained' if verdict.lacks else 'This holds for'} {evidence.model}."
    if cut := evidence.dataset.cut_videos:
        yield (
            f"Every split is cut from the same {counted(cut, 'video')}, so the result holds for "
            f"{'these videos' if cut > 1 else 'this video'} alone."
        )
    is_limited_by_frames = not verdict.settled and (verdict.from_validation or 0) > 0.5
    if evidence.is_leaky:
        yield (
            f"Take care: {evidence.leaked:,} of the {len(evidence.dataset.splits['val']):,} "
            "validation frames come from a video or group that is also trained on, which flatters "
            "their AP. --resplit mends that."
        )
    elif verdict.lacks in ("validation", "boxes") or is_limited_by_frames:
        yield "More labelled frames, from other scenes, would help most."
    if evidence.confounders:
        yield (
            f"On these frames the blur score also follows {' and '.join(evidence.confounders)}, "
            "so a cut by the motion score may do better."
        )


def _points(size: float) -> str:
    """So that an interval which only just reaches past 0 does not seem to end there."""
    return f"{abs(size):.{2 if abs(size) < 0.1 else 1}f}"


def _leaders_change(evidence: Evidence) -> _Change:
    trial = evidence.leader
    if remedy := REMEDIES.get(trial.arm):
        order = remedy.order.format(shake=trial.shake, root="")
        return _Change(remedy.action, order, remedy.name, f"training {remedy.trained}")
    full = len(evidence.dataset.splits["train"])
    count = f"{full - trial.train_images:,} of {full:,} training frames"
    if trial.measure == BRIGHTNESS:
        order = f"Drop the darkest {count}: those with a brightness below {trial.bt}"
        return _Change("drop", order, "dropping", f"dropping the darkest {count}")
    if trial.measure == LAPLACIAN:
        order = f"Drop the blurriest {count}: those with a blur score below {trial.bt}"
        return _Change("drop", order, "dropping", f"dropping the blurriest {count}")
    table, is_reversed, column = trial.measure.partition(":-")
    limit = f"above {-trial.bt}" if is_reversed else f"below {trial.bt}"
    those = f"the {count} whose {column or table} score is {limit}"
    return _Change("drop", f"Drop {those}", "dropping", f"dropping {those}")


def _tried(evidence: Evidence) -> Iterator[str]:
    verdict = evidence.verdict
    finished = (condition for condition in winning_conditions(evidence.trials) if condition.aps)
    by_role = grouped(finished, lambda condition: condition.first.role)
    if "baseline" not in by_role:
        return
    baseline, candidates = by_role["baseline"][0], by_role.get("candidate", [])
    for same in grouped(candidates, lambda each: (each.first.arm, each.first.measure)).values():
        condition = max(same, key=_screening_ap)
        identity = condition.first.identity.in_any_recipe
        share = evidence.dropped_by(condition.first)
        cut = f"{identity.measure}, at its best with {share:.0%} dropped (BT={identity.bt})"
        name = identity.kind if identity.is_remedy else cut
        if identity == verdict.leader and verdict.interval:
            low, high = verdict.interval
            yield f"{name}: {verdict.gain:+.1f} points, between {low:+.1f} and {high:+.1f}."
        else:
            gain = _screening_ap(condition) - _screening_ap(baseline)
            seeds = counted(len(condition.screening), "seed")
            yield f"{name}: {gain:+.1f} points with {seeds}, which may be chance."


def _screening_ap(condition: Condition) -> float:
    return fmean(trial.val["ap"] for trial in condition.screening if trial.val)
