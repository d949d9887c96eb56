"""From the trials' results to the verdict."""

from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from detector.data.dataset import Frames
from sweep.choice.gains import Gains
from sweep.choice.held_out import HeldOut, MatchesOf, has_enough_boxes, has_enough_units
from sweep.choice.intervals import Intervals
from sweep.choice.verdict import Gain, Lack, Verdict, finding_of
from sweep.choice.winner import finalists
from sweep.plan import Plan
from sweep.trials.results import Condition, TrialResult, conditions_of

LEAST_AP = 1


def lack_of(frames: Frames) -> Lack | None:
    """What keeps these held-out frames from ever giving a verdict."""
    if not has_enough_units(frames):
        return "validation"
    return None if has_enough_boxes(frames) else "boxes"


def judge(plan: Plan, trials: Sequence[TrialResult], matches_of: MatchesOf) -> Verdict:
    """Within the winning recipe. A seed that screened the arms is not in the gain."""
    held_out, conditions = HeldOut(plan), conditions_of(trials)
    verdict = Verdict(
        finding="untested",
        settled=False,
        gain=None,
        interval=None,
        bt=None,
        arm=None,
        measure=None,
        frames=len(held_out.frames),
        units=_count_units(held_out.frames),
        margin=plan.margin,
    )
    if not (found := finalists(trials)):
        roles = {
            condition.first.role
            for condition in conditions
            if condition.aps or condition.first.role == "candidate"
        }
        lacks: Lack = "finished" if "candidate" in roles else "filtering"
        return replace(verdict, lacks=lacks if "baseline" in roles else "unfiltered")

    by_identity = {condition.first.identity: condition for condition in conditions}
    baseline, leader, *controls = (by_identity[identity] for identity in found)
    verdict = replace(
        verdict,
        gain=_mean_ap(leader) - _mean_ap(baseline),
        bt=leader.first.bt,
        arm=leader.first.arm,
        measure=leader.first.measure,
        baseline_ap=_mean_ap(baseline),
        repeats=len(leader.repeats),
        screened=bool(leader.fresh),
        over_control=Gain(_mean_ap(leader) - _mean_ap(controls[0]), None) if controls else None,
    )
    if lack := "seeds" if len(leader.repeats) == 1 else lack_of(held_out.frames):
        return replace(verdict, lacks=lack)
    intervals = Intervals(Gains(held_out, matches_of), conditions, baseline, leader)
    if max(leader.mean, baseline.mean, intervals.baseline_ap) < LEAST_AP:
        return replace(verdict, lacks="learning")
    if any(map(_ignores_its_seed, (baseline, leader))):
        return replace(verdict, lacks="randomness")

    gain, low, high = intervals.of(leader, baseline)
    frames = held_out.frames if intervals.uses_folds else held_out.val.frames
    candidates, screened_out = intervals.candidates()
    first_measure = "filtered", plan.trials[0].arm.measure
    return replace(
        verdict,
        finding=finding_of(low, high),
        settled=low > 0 or high < plan.margin,
        gain=gain,
        interval=(low, high),
        frames=len(frames),
        units=_count_units(frames),
        resampled="frames" if _count_units(frames) == len(frames) else "groups",
        baseline_ap=intervals.baseline_ap,
        folds=intervals.fold_gains() if plan.folds else None,
        forecast=intervals.forecast((high - low) / 2),
        from_validation=intervals.share_from_frames(),
        over_control=intervals.over(controls[0]) if controls else None,
        candidates=candidates,
        screened_out=screened_out,
        by_threshold=[
            (c.bt, c.gain, c.low, c.high) for c in candidates if (c.arm, c.measure) == first_measure
        ],
    )


def _ignores_its_seed(condition: Condition) -> bool:
    digests = [trial.predictions_digest for trial in condition.trials if trial.predictions_digest]
    return len(set(digests)) < len(digests)


def _mean_ap(condition: Condition) -> float:
    return fmean(trial.val["ap"] for trial in condition.repeats if trial.val)


def _count_units(frames: Frames) -> int:
    return len({frame.unit_name for frame in frames})
