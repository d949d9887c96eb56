"""The sweep that would sharpen an answer. Each proposal removes its own reason, so they end."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from blur.measures import MOTION
from blur.support.console import counted, duration
from sweep.choice.advice import Evidence, Outlook
from sweep.options import SHARES, Sweep
from sweep.plan.grid import parse_grid
from sweep.plan.trainer import TrainingPlanner
from sweep.trials.results import conditions_of, distinct_conditions


class _Proposal(NamedTuple):
    sweep: Sweep
    screened: int
    """The most trainings that it adds to the screening."""
    gives: str
    half_width: float | None = None
    repeated: int = 0
    """The fresh seeds that it finds done."""
    length: float = 1
    """Of a training, against those so far."""


def propose_next(
    evidence: Evidence,
    sweep: Sweep,
    trainer: TrainingPlanner,
    lowest_score: float,
    seconds_for: Callable[[int], float],
) -> tuple[str | None, Outlook | None]:
    """Its command, and its outlook. `seconds_for` times so many trainings like those so far."""
    verdict = evidence.verdict
    screening = replace(sweep, seeds="auto")
    proposal = _supply_what_lacks(evidence, screening, trainer.usual_steps, lowest_score)
    if not proposal and not verdict.settled:
        proposal = _repeat_more(evidence, sweep)
    if not proposal and verdict.finding in ("no_clear_effect", "hurts"):
        proposal = _show_the_blur(evidence, screening, trainer.image_size)
    if not proposal:
        hopeless = "More training will not help."
        if verdict.lacks == "learning":
            hopeless += " Check the labels, and that the model's input is large enough."
        elif verdict.lacks == "randomness":
            hopeless += " Make the trainer use {seed}."
        return None, None if verdict.settled else Outlook(sentence=hopeless)
    finalists = 3 if sweep.control else 2
    trainings = proposal.screened + finalists * (proposal.sweep.fresh_seeds - proposal.repeated)
    seconds = round(seconds_for(trainings) * proposal.length)
    cost = f"up to {counted(trainings, 'more training')}, or about {duration(seconds)}"
    return proposal.sweep.command(trainer.preset, "blursweep run"), Outlook(
        sentence=f"That takes {cost}, and would {proposal.gives}.",
        trainings=trainings,
        seconds=seconds,
        half_width=proposal.half_width,
    )


def _supply_what_lacks(
    evidence: Evidence, sweep: Sweep, usual: int | None, lowest_score: float
) -> _Proposal | None:
    conditions, lacks = distinct_conditions(conditions_of(evidence.trials)), evidence.verdict.lacks
    recipes = len({condition.first.identity.varied for condition in conditions})

    def screening(grid: str, measures: int) -> int:
        return len(parse_grid(grid).values) * measures * recipes * (2 if sweep.control else 1)

    has_videos = any(frame.video for frame in evidence.dataset.splits["train"])
    needs_cutting = lacks == "validation" and has_videos and not evidence.dataset.cut_videos
    if (evidence.is_leaky or needs_cutting) and not sweep.dataset.resplit:
        resplit = replace(sweep, dataset=replace(sweep.dataset, resplit=True))
        return _Proposal(resplit, len(conditions), "draw even splits that share no scene")
    if lacks == "unfiltered" and ("%" in sweep.grid or lowest_score >= 0):
        return _Proposal(replace(sweep, grid=f"0,{sweep.grid}"), recipes, "add the baseline")
    if lacks in ("unfiltered", "filtering") and sweep.grid != SHARES:
        shares = replace(sweep, grid=SHARES)
        return _Proposal(shares, screening(SHARES, len(sweep.measure)), "try cuts of every size")
    if lacks == "randomness":
        return None
    if lacks == "finished":
        stopped = sum(not condition.aps for condition in conditions)
        return _Proposal(replace(sweep, early_stop=False), stopped, "finish every candidate")
    if lacks == "learning":
        steps = max(trial.steps for trial in evidence.trials)
        if not usual or steps >= usual or sweep.vary:
            return None
        # Another recipe, and so another folder.
        longer = replace(sweep, recipe=replace(sweep.recipe, steps=usual, epochs=None), out=None)
        return _Proposal(longer, len(conditions), "give them time to learn", length=usual / steps)
    if evidence.confounders:
        grid = sweep.grid if "%" in sweep.grid else _shares_keeping_a_proven_cut(evidence)
        more = screening(grid, 1 if grid == sweep.grid else 1 + len(sweep.measure))
        motion = replace(sweep, measure=(*sweep.measure, MOTION), grid=grid)
        return _Proposal(motion, more, "try the motion score too")
    return None


def _shares_keeping_a_proven_cut(evidence: Evidence) -> str:
    is_proven = evidence.verdict.finding == "helps" and evidence.dropped
    return f"{SHARES},{evidence.dropped:.1%}" if is_proven else SHARES


def _show_the_blur(evidence: Evidence, sweep: Sweep, image_size: int | None) -> _Proposal | None:
    if not (size := evidence.survey and evidence.survey.image_size) or not image_size or sweep.vary:
        return None
    larger = replace(sweep, recipe=replace(sweep.recipe, image_size=size), out=None)
    screened = len(distinct_conditions(conditions_of(evidence.trials)))
    return _Proposal(
        larger, screened, "let the model see the blur", length=(size / image_size) ** 2
    )


def _repeat_more(evidence: Evidence, sweep: Sweep) -> _Proposal | None:
    """Always with fresh seeds, since only their count is safe to raise again and again."""
    verdict, screening = evidence.verdict, replace(sweep, seeds="auto")
    if verdict.forecast and verdict.interval:
        repeats, half_width = verdict.forecast.repeats, verdict.forecast.half_width
        now = (verdict.interval[1] - verdict.interval[0]) / 2
        gives = f"narrow the interval from ±{now:.1f} to about ±{half_width:.1f} points"
        done = verdict.repeats if verdict.screened else 0
        return _Proposal(replace(screening, fresh_seeds=repeats), 0, gives, half_width, done)
    if sweep.seeds != "auto" and verdict.lacks not in ("learning", "filtering", "randomness"):
        return _Proposal(screening, 0, "test the leader with fresh seeds")
    return None
