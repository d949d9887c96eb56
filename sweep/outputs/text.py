"""The plan and the outcome, as the terminal shows them."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from blur.support.console import counted, duration
from blur.support.table import Table
from blur.support.values import grouped
from detector.data.dataset import Frames, count_boxes
from detector.data.problems import LEAK_KINDS, Kind
from detector.metrics.presence import explain_confidence, in_words
from sweep.choice.advice import WHY_UNTESTED, Advice
from sweep.choice.held_out import HeldOut
from sweep.choice.judging import lack_of
from sweep.final_test import TestedModel
from sweep.options import SHARES
from sweep.outputs.comparisons import comparisons
from sweep.outputs.result import Result
from sweep.outputs.sentences import with_interval
from sweep.outputs.tables import (
    evidence_table,
    measures_table,
    models_table,
    subsets_table,
    validation_table,
)
from sweep.plan import Identity, Plan, distinct
from sweep.plan.folds import FOLDS
from sweep.plan.grid import parse_grid
from sweep.remedies import REMEDIES
from sweep.scores import Scores
from sweep.scores.correlations import confounders, rises_with_blur
from sweep.trials.trainer import Estimate

_PERCENTILES = (0, 1, 5, 10, 25, 50, 75, 90, 100)
_ALMOST_NOTHING = 0.05
_SHORTEST_VIDEO = 10


def describe_plan(plan: Plan, scored: Sequence[Scores], result: Result) -> str:
    train = plan.dataset.splits["train"]
    percentiles = Table(
        "Scores of the training images"
        + (" (higher is sharper)" if all(scores.is_of_blur for scores in scored) else ""),
        ["percentile", *map(str, _PERCENTILES)],
        [
            [scores.measure, *(f"{v:.4g}" for v in np.percentile(scores.of(train), _PERCENTILES))]
            for scores in scored
        ],
    )
    cuts = [comparison for comparison in comparisons(result) if comparison.measure]
    tables = [
        percentiles,
        measures_table(result),
        *(subsets_table(result, cut, by_class=False) for cut in cuts),
    ]
    lines = [_sizes(plan, result.dataset.score_size), *measure_notes(result, scored)]
    lines += [*unbalanced_cut_warnings(plan), *remedy_notes(result)]
    strictest = cuts[0].conditions[-1].first
    dropped = 1 - strictest.train_images / len(train)
    if dropped < _ALMOST_NOTHING and strictest.bt > 0:
        lines.append(
            f"This grid drops almost nothing ({dropped:.1%} at most), so its trials will differ "
            f"mostly by chance. Try a percent grid: --grid {SHARES} is BT "
            f"{', '.join(map(str, parse_grid(SHARES).thresholds(scored[0].of(train))))} here."
        )
    lines += plan.trainer.notes()
    trainings = counted(len(distinct(plan.trials)), "training")
    if len(distinct(plan.trials)) < len(plan.trials):
        trainings += " (those with the same images train once)"
    if seeds := len(plan.fresh_seeds):
        count = f"{seeds}" if seeds <= FOLDS else f"{FOLDS} to {seeds}"
        trainings += f", and then {count} fresh seeds each for the unfiltered set and the leader"
    lines.append(f"{counted(len(plan.trials), 'trial')}, {trainings}.")
    if plan.folds:
        lines.append("Each fresh seed holds out a third of the training split, to be scored on.")
    lines += [_cost(result.estimate)] if result.estimate else []
    if lack := lack_of(HeldOut(plan).frames):
        lines.append(f"This sweep will name a winner but give no verdict: {WHY_UNTESTED[lack]}.")
        if any(frame.video for frame in train) and not plan.dataset.cut_videos:
            lines.append("--resplit gives every split a share of each video, which allows one.")
    opening = [result.survey.sentence] if result.survey else []
    return "\n\n".join([*opening, *map(str, tables), "\n".join(lines)])


def unbalanced_cut_warnings(plan: Plan) -> Iterator[str]:
    """For each measure, the mildest cut that removes most of a class, and of a video."""

    def videos(frames: Frames) -> Counter[str]:
        return Counter(frame.video for frame in frames if frame.video)

    cuts = (t.arm for t in plan.trials if (t.arm.kind, t.arm.role) == ("filtered", "candidate"))
    for arms in grouped(cuts, lambda arm: arm.measure).values():
        for count, least, words in (
            (count_boxes, 1, "the {} boxes"),
            (videos, _SHORTEST_VIDEO, "the video that begins with {}"),
        ):
            whole = {k: n for k, n in count(plan.dataset.splits["train"]).items() if n >= least}
            for arm in {arm.bt: arm for arm in arms}.values():
                kept = count(arm.frames)
                if lost := sorted((kept[k] / n, k) for k, n in whole.items() if 2 * kept[k] < n):
                    (left, name), label = lost[0], Identity(arm.kind, arm.measure, arm.bt).label
                    more = f", and most of {len(lost) - 1:,} more" if lost[1:] else ""
                    yield (
                        f"Take care: {label} removes {1 - left:.0%} of {words.format(name)}{more}. "
                        "Its effect may come from that, and not from the score."
                    )
                    break


def measure_notes(result: Result, scored: Iterable[Scores]) -> Iterator[str]:
    for scores in scored:
        if scores.reversed_flag and rises_with_blur(result.measures, scores.measure):
            yield (
                f"The {scores.measure} score rises with blur, so its cuts drop sharp frames. "
                f"To turn it round, give --measure {shlex.quote(scores.reversed_flag)}."
            )
    if others := confounders(result.measures):
        yield (
            f"The Laplacian follows {' and '.join(others)} here, and not only blur. "
            "Try --measure laplacian motion."
        )


def remedy_notes(result: Result) -> Iterator[str]:
    for kind, trial in {t.arm: t for t in result.trials if t.identity.is_remedy}.items():
        root = frames.root if (frames := result.remedy_frames.get(kind)) else ""
        yield REMEDIES[kind].note.format(shake=trial.shake, root=root)


def _cost(estimate: Estimate) -> str:
    left = f"Left to do: {counted(estimate.trainings, 'training')}"
    if not estimate.trainings:
        return f"{left}."
    if not estimate.seconds or not estimate.disk_bytes:
        return f"{left}. They cannot be timed beforehand, so their time shows once they run."
    return (
        f"{left}, on {estimate.device} in {estimate.number_type}. That takes about "
        f"{duration(estimate.seconds)}, and {estimate.disk_bytes / 1e9:.1f} GB in the run folder."
    )


def describe_outcome(result: Result) -> str:
    assert result.best and result.saved and result.verdict and result.advice
    best, saved = result.best, result.saved
    tables = [
        *(validation_table(result, each, by_class=False) for each in comparisons(result)),
        models_table(result, best, saved, by_class=False),
    ]
    parts = [
        *map(str, tables),
        "\n".join([which_model_is_saved(result), *model_notes(result, saved)]),
        str(evidence_table(result) or ""),
        "\n".join([result.verdict.sentence, *verdict_notes(result)]),
        "\n".join(result.advice.tried) if len(result.advice.tried) > 1 else "",
        "\n".join(["What to do", result.advice.sentence, *advice_notes(result, result.advice)]),
    ]
    return "\n\n".join(filter(None, parts))


def advice_notes(result: Result, advice: Advice) -> Iterator[str]:
    saved, can_skip = result.saved, bool(result.skipping)
    if saved and saved.arm in result.remedy_frames and advice.action != "undecided":
        yield f"`export` follows this advice, and writes the {saved.arm} frames."
    elif result.preset is None:
        yield "`export` follows this advice."
    elif advice.action == "drop" and can_skip:
        yield f"`export` and `predict --skip-blurry` follow this advice, at BT={advice.bt}."
    elif advice.action == "drop":
        yield "`export` follows this advice. New frames have no such score, so none is blurry."
    else:
        yield "`export` and `predict --skip-blurry` follow this advice, and leave out no frame."
    if advice.next:
        yield f"To sharpen the answer: {advice.next}"
    if advice.outlook:
        yield advice.outlook.sentence


def verdict_notes(result: Result) -> Iterator[str]:
    verdict = result.verdict
    assert verdict
    if verdict.interval:
        has_folds = verdict.folds and not verdict.folds.overruled
        frames = f"{verdict.frames:,} {'held-out' if has_folds else 'validation'} frames"
        units = "" if verdict.resampled == "frames" else f", in {verdict.units:,} scenes or groups"
        yield f"The interval allows for chance in the seeds and in the {frames}{units}."
    if (folds := verdict.folds) and folds.on_validation is not None:
        yield (
            f"The gain is {folds.on_validation:+.2f} on validation, and {folds.on_folds:+.2f} on "
            "the folds of the training split that the fresh seeds held out."
        )
    if folds and result.preset:
        yield "The means count each frame's mirror image too, which the seeds' own rows do not."
    if verdict.interval and verdict.screened:
        yield "The gain leaves out seed 0, which picked the leader and so flatters it."
    if control := verdict.over_control:
        lead = f"{control.gain:+.2f} AP{with_interval(control.interval)}"
        yield f"Filtered minus control, a random subset of the same size: {lead}."


def which_model_is_saved(result: Result) -> str:
    best, saved = result.best, result.saved
    assert best and saved
    how = REMEDIES[saved.arm].trained if saved.identity.is_remedy else ""
    has_all = saved.train_images == max(trial.train_images for trial in result.trials)
    how = how or ("on every frame" if has_all else f"at {saved.identity.label}")
    if saved.model == best.model:
        return f"The saved model was trained {how}, which also had the highest mean validation AP."
    return (
        f"The saved model was trained {how}, as the advice says. {best.identity.label} had a "
        "higher mean validation AP, which is no proof that it is better; its model is in "
        f"{best.model}/."
    )


def model_notes(result: Result, saved: TestedModel) -> Iterator[str]:
    presence = saved.presence
    yield from result.warnings
    if saved.arm in result.remedy_frames:
        yield f"These figures are on {saved.arm} frames, which the saved model expects."
    if saved.test is None:
        yield "The dataset has no test split, so the sweep ends at the choice."
    yield explain_confidence(presence.confidence, presence.count_confidence, presence.empty_frames)
    if presence.test_frames:
        yield f"Present or not, per test frame: {in_words(presence.test_frames)}."
    elif presence.test_boxes:
        yield "Test has no empty frames, so the frame-level figures cannot be measured."
    if presence.test_boxes:
        yield f"Per test box, at IoU 0.5: {in_words(presence.test_boxes)}."
    if result.tested_models > 1:
        yield f"{result.tested_models} models in this folder have been run on the test split."
    for kind in (Kind.copy_across_splits, *LEAK_KINDS):
        if count := result.dataset.problem_counts.get(kind.name):
            yield f"{kind.value}: {count:,}."


def _sizes(plan: Plan, score_size: int | None) -> str:
    sizes = Counter((frame.width, frame.height) for frame in plan.dataset.splits["train"])
    common = [f"{width}×{height} ({count:,})" for (width, height), count in sizes.most_common(4)]
    others = f" and {counted(len(sizes) - 4, 'other size')}" if len(sizes) > 4 else ""
    text = f"Image sizes: {', '.join(common)}{others}."
    if score_size:
        return f"{text} All are scored with the longer side at {score_size} px."
    if max(map(max, sizes)) > 1.25 * min(map(max, sizes)):
        return f"{text} The score depends on size: --score-size N scores all at one."
    return text
