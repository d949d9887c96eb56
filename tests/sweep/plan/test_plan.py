from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur.support.errors import InputError
from sweep.options import Compute, RecipeFlags, Sweep
from sweep.plan.grid import parse_grid
from sweep.run import main
from sweep.trainers.faster_rcnn.recipes import make_recipes, parse_vary
from sweep.trials.resources import Node, choose_resources, trials_at_once
from tests.support.commands import tiny_recipe
from tests.support.executor import dry_run
from tests.support.exports import WRITERS, check
from tests.support.plans import dataset_scoring, plan_for


@pytest.mark.parametrize(
    ("text", "thresholds"),
    [
        ("0:20:5", [0, 5, 10, 15, 20]),
        ("30, 0,7.5,7.50", [0, 7.5, 30]),
        ("0:0.3:0.1", [0, 0.1, 0.2, 0.3]),
        ("0:7:5,9", [0, 5, 9]),
        ("0%:40%:20%", [0, 20, 40]),
    ],
)
def test_grids(text, thresholds):
    assert parse_grid(text).thresholds([n + 0.25 for n in range(100)]) == thresholds


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a",
        "0:20",
        "20:0:5",
        "0:20:0",
        "-1",
        "nan",
        "inf",
        "0,,5",
        "5,10%",
        "100%",
        "0:1e9:1e-9",
    ],
)
def test_a_malformed_grid_exits_2(text, capsys):
    assert main([f"--grid={text}"]) == 2
    assert capsys.readouterr().err.startswith("error: --grid")


@given(st.lists(st.floats(0, 1e5), min_size=1, unique=True), st.integers(0, 99))
def test_a_percent_drops_that_share(scores, percent):
    (bt,) = parse_grid(f"{percent}%").thresholds(scores)
    assert abs(sum(score < bt for score in scores) - percent * len(scores) / 100) < 1


def test_a_score_equal_to_the_threshold_is_kept_and_equal_subsets_train_once():
    plan = plan_for(dataset_scoring([5, 10, 20]), "0,5,6,10", control=True)
    assert [len(trial.training.frames) for trial in plan.trials] == [3, 3, 3, 3, 2, 2, 2, 2]
    assert len({trial.key for trial in plan.trials[:4]}) == 1
    assert plan.trials[4].key == plan.trials[6].key != plan.trials[0].key


def test_arms_know_their_roles():
    plan = plan_for(dataset_scoring([5, 10, 20]), "0,5,6", control=True)
    assert [trial.arm.role for trial in plan.trials[::2]] == ["baseline", "baseline", "candidate"]
    assert {trial.arm.role for trial in plan.trials[1::2]} == {"control"}


def test_budgets():
    dataset = dataset_scoring(range(640))
    for budget, steps in (("steps", [1500, 1500]), ("epochs", [1500, 750])):
        trials = plan_for(dataset, "0,320", budget=budget).trials
        assert [trial.training.steps for trial in trials] == steps
        assert [trial.training.recipe.warmup_steps for trial in trials] == [500, 500]


def recipe_for(images, **flags):
    sweep = Sweep(data="frames", recipe=RecipeFlags(weights="none", **flags))
    train = dataset_scoring([0]).splits["train"] * images
    return make_recipes(sweep, train, lambda: False).variants[0].recipe


@pytest.mark.parametrize(
    ("images", "asked", "steps"), [(1200, None, 340), (50_000, None, 12_500), (50_000, 9, 9)]
)
def test_by_default_every_frame_is_seen_twice(images, asked, steps):
    assert recipe_for(images, steps=asked).steps == steps


def test_quicks_weight_decay_shrinks_as_training_grows_unless_it_is_given():
    flags = [{}, {"steps": 9}, {"steps": 3400}, {"steps": 3400, "weight_decay": 0.5}]
    assert [recipe_for(9, **given).weight_decay for given in flags] == [1, 1, 0.1, 0.5]


def test_quicks_anchors_shrink_for_small_boxes_unless_they_are_given():
    flags = [{}, {"image_size": 48}, {"image_size": 48, "anchor_scale": 6}]
    assert [recipe_for(9, **given).anchor_scale for given in flags] == [6, 4, 6]


def test_the_control_is_drawn_anew_for_each_seed():
    trials = plan_for(dataset_scoring(range(100)), "50", seeds=2, control=True).trials
    subsets = [frozenset(trial.training.frames) for trial in trials]
    assert [len(subset) for subset in subsets] == [50] * 4
    assert subsets[0] == subsets[2]
    assert len(set(subsets)) == 3


def test_an_edit_renames_only_the_trainings_that_it_touches():
    dataset = dataset_scoring([1, 10, 20])
    blurry, *sharp = dataset.splits["train"]
    edited = replace(
        dataset, splits={"train": (blurry._replace(boxes=()), *sharp), "val": tuple(sharp)}
    )
    before, after = ([t.key for t in plan_for(data, "0,5").trials] for data in (dataset, edited))
    assert before[0] != after[0]
    assert before[1] == after[1]


def test_the_format_does_not_change_a_training(tmp_path):
    datasets = [check(writer(tmp_path / name)).usable() for name, writer in WRITERS.items()]
    assert len({plan_for(dataset, "0").trials[0].key for dataset in datasets}) == 1


def test_a_threshold_that_keeps_nothing_is_refused_with_a_grid_that_fits():
    with pytest.raises(InputError, match=r"BT=20 keeps no training image.*--grid 0,2,3,4,5,"):
        plan_for(dataset_scoring(range(1, 11)), "0,20")


def test_vary():
    varied = parse_vary(["lr=1e-3,0.001,2", "image-size=64"])
    assert varied == [{"lr": 0.001, "image_size": 64}, {"lr": 2, "image_size": 64}]
    for rule in ("lr", "colour=1", "steps=1.5"):
        with pytest.raises(InputError):
            parse_vary([rule])


def test_resources():
    cpu_head, gpu_worker = Node(2, 0), Node(8, 1, is_up=False)
    assert str(choose_resources(Compute(), [cpu_head])) == "1 CPU"
    assert str(choose_resources(Compute(), [cpu_head, gpu_worker])) == "1 GPU and 8 CPU"
    assert str(choose_resources(Compute(gpus_per_trial=0.25), [gpu_worker])) == "0.25 GPU and 2 CPU"
    with pytest.raises(InputError, match=r"asks for 1 GPU and 1 CPU.*2 CPU and 0 GPU"):
        choose_resources(Compute(gpus_per_trial=1), [cpu_head])


def test_an_extra_trial_runs_only_if_the_sweep_ends_sooner_and_memory_allows():
    assert [trials_at_once(n, cores=2, room=9) for n in range(1, 8)] == [2, 2, 3, 2, 3, 2, 2]
    assert trials_at_once(5, cores=4, room=5) == 5
    assert trials_at_once(5, cores=4, room=4) == 4
    assert trials_at_once(5, cores=1, room=9) == 1


def test_the_plan_on_food_shaken(real_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trials = dry_run(data=real_data / "food-shaken", grid="0:20:5").result["trials"]
    assert [trial["train_images"] for trial in trials] == [1230, 1209, 1099, 893, 744]
    assert [trial["train_boxes"]["food"] for trial in trials] == [3285, 3252, 2929, 2403, 1994]
    assert [trial["train_boxes"]["beverage"] for trial in trials] == [403, 387, 353, 284, 253]
    assert not any("val" in trial for trial in trials)
    assert "almost nothing" not in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


def test_a_grid_that_drops_almost_nothing_is_told(real_data, capsys):
    trials = dry_run(data=real_data / "food", grid="0:20:5").result["trials"]
    assert [trial["train_images"] for trial in trials] == [1230, 1226, 1214, 1209, 1198]
    assert "--grid 0%:40%:10%" in capsys.readouterr().out


def test_the_demo_is_called_synthetic_and_spreads_like_the_papers_frames(capsys):
    result = dry_run(grid="0:20:5").result
    shares = [trial["train_images"] / 600 for trial in result["trials"]]
    assert shares == pytest.approx([n / 4333 for n in (4333, 4276, 3943, 3240, 2690)], abs=0.07)
    assert result["dataset"]["synthetic"]
    assert "synthetic" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no such file"), ("junk", "not a state dict")]
)
def test_a_dry_run_checks_a_weights_file(scenes, tmp_path, content, cause):
    if content:
        (tmp_path / "resnet.pth").write_text(content)
    recipe = tiny_recipe(weights=str(tmp_path / "resnet.pth"))
    with pytest.raises(InputError, match=cause):
        dry_run(data=scenes, recipe=recipe)
