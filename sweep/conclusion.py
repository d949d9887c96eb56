"""From finished trainings to the winner, its one test, its saved model and the verdict."""

from blur.support.errors import WorkError
from detector.metrics.presence import choose_confidence, figures_at, measurable_level
from detector.serve.model_folder import ModelConfig, write_model
from sweep.choice import Cell, choose, finished_cells, judge
from sweep.job import split_key
from sweep.plan import Plan, Trial
from sweep.result import Best, Presence, Result, TrialResult, planned_trial
from sweep.run_folder import RunFolder
from sweep.runner import Runner
from sweep.wording import verdict_sentence


def trial_results(plan: Plan, folder: RunFolder, runner: Runner) -> list[TrialResult]:
    val = split_key(plan.dataset, "val")
    results = []
    for trial in plan.trials:
        key, result = trial.training.key, planned_trial(trial)
        records = folder.records(key)
        result["training"] = key
        if key in runner.stopped:
            result["status"] = "stopped"
        elif records.is_done(val):
            result["status"], result["val"] = "finished", records.metrics(val)
            result["predictions"] = records.predictions_file(val)
        else:
            result["status"], result["error"] = "failed", runner.failures[key]
        results.append(result)
    return results


def conclude(result: Result, plan: Plan, folder: RunFolder, runner: Runner) -> Result:
    """Choose by validation AP, and only then run the winner on the test split."""
    aps = {trial["training"]: trial["val"]["ap"] for trial in result["trials"] if "val" in trial}
    cells = finished_cells(plan, aps)
    winner = choose(cells)
    if "test" in plan.dataset.splits:
        runner.test(winner.first)
        for cause in runner.failures.values():
            raise WorkError(f"The winner, {winner.first.name}, could not be tested. {cause}")
    val = split_key(plan.dataset, "val")
    verdict = judge(plan, cells, lambda key: folder.records(key).evaluation(val).matches)
    result = result | {"best": _best(winner, plan, folder), "tested_models": folder.tested_models}
    verdict["sentence"] = verdict_sentence(result, verdict)
    return result | {"verdict": verdict}


def save_model(result: Result, plan: Plan, folder: RunFolder) -> None:
    best = result["best"]
    assert best
    training = plan.trainings[best["training"]].training
    config = ModelConfig(
        architecture=training.recipe.architecture,
        classes=list(training.classes),
        category_ids={name: plan.dataset.category_ids[name] for name in training.classes},
        blur_threshold=best["bt"],
        score_size=result["dataset"]["score_size"],
        confidence=best["presence"]["confidence"],
        synthetic=plan.dataset.synthetic,
    )
    write_model(folder.path / "model", config, folder.records(training.key).weights())


def _best(winner: Cell, plan: Plan, folder: RunFolder) -> Best:
    trial = winner.first
    records = folder.records(trial.training.key)
    test = split_key(plan.dataset, "test") if "test" in plan.dataset.splits else None
    best = Best(
        bt=trial.bt,
        seed=trial.seed,
        training=trial.training.key,
        mean_val_ap=winner.mean,
        val=records.metrics(split_key(plan.dataset, "val")),
        test=records.metrics(test) if test else None,
        predictions=records.predictions_file(test) if test else None,
        presence=_presence(trial, plan, folder),
    )
    if trial.varied:
        best["varied"] = trial.varied
    return best


def _presence(trial: Trial, plan: Plan, folder: RunFolder) -> Presence:
    records, splits = folder.records(trial.training.key), plan.dataset.splits
    level = measurable_level(splits["val"])
    matches = records.evaluation(split_key(plan.dataset, "val")).matches
    confidence = choose_confidence(splits["val"], matches, level)
    presence = Presence(confidence=confidence, chosen_by=level, test_frames=None, test_boxes=None)
    if "test" in splits:
        matches = records.evaluation(split_key(plan.dataset, "test")).matches
        presence["test_boxes"] = figures_at(splits["test"], matches, "box", confidence)
        if level == measurable_level(splits["test"]) == "frame":
            presence["test_frames"] = figures_at(splits["test"], matches, "frame", confidence)
    return presence
