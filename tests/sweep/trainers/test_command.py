"""`--trainer`, with a scripted one."""

import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from blursweep import Compute, RecipeFlags, evaluate_model
from sweep.export import main as export
from sweep.pipeline import TrialsFailed
from sweep.report.__main__ import main as report
from sweep.run import main as run
from sweep.trainers.command.layout import lay_out_data
from tests.support.commands import background, command, is_alive, moto_server, wait_until
from tests.support.exports import check
from tests.support.files import contents
from tests.support.images import write
from tests.support.trainers import calls, scripted, sweep_with

pytestmark = pytest.mark.usefixtures("workplace")


def is_blurry(frame):
    return frame.score < 20


def test_a_planted_effect_is_found_and_only_two_models_meet_the_test_labels(scenes, capsys):
    before, splits = contents(scenes), check(scenes).usable().splits
    result = sweep_with(scripted(scenes, is_blurry), scenes, control=True)
    assert (result["advice"]["action"], result["advice"]["bt"]) == ("drop", 20)
    assert result["verdict"]["over_control"]["interval"][0] > 0
    assert "This holds for your own detector." in result["advice"]["sentence"]
    assert Path("run", result["saved"]["model"], "weights.bin").exists()
    assert not Path("run/model").exists() and result["tested_models"] == 1
    assert contents(scenes) == before

    digests = {split: {frame.digest for frame in frames} for split, frames in splits.items()}
    for call in calls():
        assert set(call["trained"]) <= digests["train"] - set(call["frames"])
        assert digests["val"] <= set(call["frames"]) and call["gpu"] == ""
        assert (digests["test"] <= set(call["frames"])) == (call["seed"] == 0)
    assert len(calls()) == 3 + 3 * 3

    file = Path("run", result["saved"]["model"], "detections.json")
    assert evaluate_model(file, scenes)["ap"] == pytest.approx(result["saved"]["test"]["ap"])
    assert report(["run"]) == export(["run", "--to=kept"]) == 0
    assert {f.digest for f in check(Path("kept")).usable().splits["train"]} == {
        frame.digest for frame in splits["train"] if not is_blurry(frame)
    }
    parent = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db").get_run(result["mlflow_run_id"])
    assert (parent.info.status, parent.data.tags["advice"]) == ("FINISHED", "drop")
    assert "warning" not in capsys.readouterr().err


def test_epochs_are_scaled_to_equal_updates(scenes):
    trainer = scripted(scenes) + " --epochs={epochs}"
    sweep_with(trainer, scenes, recipe=RecipeFlags(epochs=10))
    for call in calls():
        assert call["more"] == [f"--epochs={round(10 * 48 / len(call['trained']))}"]


def test_only_an_edited_script_trains_anew(scenes):
    first = sweep_with(trainer := scripted(scenes), scenes, seeds=1)
    assert sweep_with(trainer, scenes, seeds=1)["trials"] == first["trials"]
    assert len(calls()) == 2
    write(Path("script.json"), Path("script.json").read_text() + "\n")
    sweep_with(trainer, scenes, seeds=1)
    assert len(calls()) == 4


def test_yolo_files_give_what_json_does(scenes):
    as_json, as_yolo = (
        sweep_with(scripted(scenes, fault=fault), scenes, seeds=1, grid="0")["best"]
        for fault in (None, "as yolo")
    )
    assert as_yolo["test"]["ap"] == pytest.approx(as_json["test"]["ap"])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash", r"ended with status 1\. Its log is .*log\.txt\.\s+epoch 1 of 1\s+ValueError: no"),
        ("name", r"`a\.jpg`, which is not in \{frames\}"),
        ("class", r"category_id 0, where the ids are 1 \(food\)"),
        ("shares", "in shares of the image"),
        ("none", "no detections at all"),
        ("no file", r"neither detections\.json nor labels/"),
    ],
)
def test_a_broken_trainer_costs_one_training_and_names_its_fault(scenes, fault, cause):
    with pytest.raises(TrialsFailed, match=cause):
        sweep_with(scripted(scenes, fault=fault), scenes)
    assert len(calls()) == 1


@pytest.mark.parametrize("storage", [None, "shared", pytest.param("s3", marks=pytest.mark.slow)])
def test_its_folder_is_as_it_was_left_when_it_runs_again(scenes, storage, request, monkeypatch):
    if storage == "s3":
        import boto3

        server = moto_server()
        for name, value in server.__enter__().items():
            monkeypatch.setenv(name, value)
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        storage = f"s3://{boto3.resource('s3').create_bucket(Bucket='trainer').name}/runs"
    options = {"grid": "0", "compute": Compute(storage=storage)}
    with pytest.raises(TrialsFailed):
        sweep_with(trainer := scripted(scenes, fault="crash"), scenes, **options)
    result = sweep_with(trainer, scenes, **options)
    assert [call["found"] for call in calls()] == [[], ["weights.bin"]]
    assert Path("run", result["saved"]["model"], "weights.bin").exists()


def test_a_seed_that_is_ignored_gives_no_interval(scenes):
    result = sweep_with(scripted(scenes, is_blurry, fault="seed"), scenes, seeds=2)
    assert (result["verdict"]["interval"], result["advice"]["next"]) == (None, None)
    assert "ignores its seed" in result["advice"]["sentence"]


def test_detections_that_are_cut_off_are_warned_of_once_and_in_the_report(scenes, capsys):
    sweep_with(scripted(scenes, fault="cut off"), scenes, seeds=1)
    assert capsys.readouterr().err.count("warning: No detection") == 1
    assert "lowers AP" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--augment", "--lr=0.1", "--early-stop"], "--augment or --early-stop or --lr"),
        (["--preset=quick"], "--preset"),
        (["--epochs=3"], "go together"),
        (["--trainer=true {data} {frames} {out} {epochs}"], "go together"),
        (["--trainer=true {data}"], "lacks {frames} and {out}"),
        (["--trainer=pyhton {data} {frames} {out}"], "pyhton, which is no program"),
        (["--trainer=true 'a"], "cannot be split"),
    ],
)
def test_what_cannot_work_is_refused_by_name_before_the_dataset_is_read(flags, cause, capsys):
    assert run(["--data=nowhere", "--trainer=true {data} {frames} {out}", *flags]) == 2
    assert cause in capsys.readouterr().err


def test_its_data_reads_as_the_training_set_and_rewriting_a_jpeg_spares_the_original(scenes):
    data = shutil.copytree(scenes, Path("data").absolute())
    with (motion_photo := data / "train/synthetic_train_0001.jpg").open("ab") as file:
        file.write(b"a video after the end of the image")
    dataset, folder = check(data).usable(), Path("laid").absolute()
    train = dataset.splits["train"]
    lay_out_data(folder, train, dataset.category_ids, lambda frame: str(data / frame.name))
    for labels in ("train.json", "data.yaml"):
        read = (frame for side in check(folder / labels).dataset.splits.values() for frame in side)
        assert {f.digest: f.boxes for f in read} == {f.digest: f.boxes for f in train}
    (copy,) = (path for path in (folder / "images").iterdir() if not path.is_symlink())
    assert copy.read_bytes() == motion_photo.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_ends_its_whole_process_group(scenes, number):
    words = command("sweep.run", "--data", scenes, "--trainer", scripted(scenes, fault="hang"))
    with background(words) as driver:
        (call,) = wait_until(calls)
        family = list(map(psutil.Process, call["processes"]))
        os.kill(driver.pid, number)
        driver.wait(60)
        wait_until(lambda: not any(map(is_alive, family)), seconds=30)
