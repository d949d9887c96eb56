import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient

from blur.shake import shaken
from blur.support.errors import InputError
from blursweep import Detector
from detector.data.restored import read_restored
from detector.data.synthetic import scene
from detector.predict import main as predict
from detector.train.batches import training_batches
from sweep import remedies
from sweep.export import main as export
from sweep.report.__main__ import main as report
from sweep.scores import score_frames
from sweep.scores.trails import longest_trail
from tests.support.executor import InProcess, sweep_here
from tests.support.exports import check
from tests.support.images import encode, noise, write
from tests.support.plans import make_job
from tests.support.scoring import coco_ap
from tests.support.trainers import scripted, sweep_with

pytestmark = pytest.mark.usefixtures("workplace")


def test_augmenting_depends_on_the_seed_and_the_step_alone(scenes):
    plain = make_job(scenes, Path("store").absolute(), steps=40).training
    augmented, pixels = replace(plain, shake=0.1), noise(0, 64, 64)

    def samples(training, **options):
        return [
            s for batch in training_batches(training, lambda _: pixels, **options) for s in batch
        ]

    before, after = samples(plain), samples(augmented)
    assert all(np.array_equal(a.corners, b.corners) for a, b in zip(before, after, strict=True))
    changed = [not np.array_equal(a.pixels, b.pixels) for a, b in zip(before, after, strict=True)]
    assert 0.3 < np.mean(changed) < 0.7
    resumed = samples(augmented, first_step=27, threads=2)
    assert np.array_equal([s.pixels for s in resumed], [s.pixels for s in after[54:]])
    assert [s.pixels.std() for s in samples(replace(augmented, seed=1))] != [
        s.pixels.std() for s in after
    ]


@pytest.mark.parametrize("share", [0.014, 0.04])
def test_the_trails_are_as_long_as_the_datasets_own(scenes, share):
    data, random = shutil.copytree(scenes, "data"), np.random.default_rng(0)
    for number, file in enumerate(sorted(Path(data).glob("train/*"))):
        pixels = scene(random)[0]
        write(file, encode(pixels if number % 8 else shaken(pixels, share * len(pixels), random)))
    dataset = check(Path(data)).usable()
    (motion,) = score_frames(dataset, ["motion"])
    assert share / 1.5 < longest_trail(dataset, motion) < share * 1.5


def test_missing_and_misfitting_restored_frames_are_refused_by_name(scenes, sharpened):
    dataset = check(scenes).usable()
    (sharpened / "synthetic_val_0002.png").unlink()
    write(sharpened / "synthetic_test_0003.png", encode(noise(0), "PNG"))
    write(sharpened / "synthetic_train_0004.png", "half")
    with pytest.raises(InputError) as refusal:
        read_restored(dataset, sharpened)
    for fault in (
        "val_0002.jpg is missing",
        "test_0003.png is 64×48, not",
        "train_0004.png: not a",
    ):
        assert fault in str(refusal.value)
    with pytest.raises(InputError, match="unchanged"):
        read_restored(dataset, scenes)
    with pytest.raises(InputError, match="not a folder"):
        read_restored(dataset, Path("nowhere"))


def test_one_restored_file_never_stands_for_two_frames(scenes, sharpened):
    dataset = check(scenes).usable()
    first = dataset.splits["train"][0]
    twins = tuple(first._replace(name=f"{p}/{Path(first.name).name}") for p in ("p1", "p2"))
    with pytest.raises(InputError, match="only one file between them"):
        read_restored(replace(dataset, splits={"train": twins}), sharpened)


def test_remedies_get_the_baselines_updates_and_are_trained_once(scenes, sharpened):
    options = {"augment": True, "restored": sharpened, "control": True, "grid": "0"}
    result = sweep_here(scenes, "run", **options)
    trials = {trial["arm"]: trial for trial in result["trials"]}
    assert list(trials) == ["filtered", "control", "augmented", "restored"]
    assert {(t["bt"], t["steps"], t["train_images"]) for t in trials.values()} == {(0, 4, 48)}
    assert len({trial["training"] for trial in trials.values()}) == 3
    assert "over_control" not in result["verdict"]
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    for arm in ("augmented", "restored"):
        logged = client.get_run(trials[arm]["mlflow_run_id"])
        assert (logged.info.run_name, logged.data.params["subset"]) == (f"{arm} seed 0", arm)

    write(
        sharpened / "synthetic_val_0002.png", (scenes / "val/synthetic_val_0002.jpg").read_bytes()
    )
    again = sweep_here(scenes, "run", executor := InProcess(), **options)["trials"]
    is_new = [
        a["predictions"] != b["predictions"] for a, b in zip(again, trials.values(), strict=True)
    ]
    assert (executor.trained, is_new) == ([], [False, False, False, True])


def test_a_proven_restoration_is_tested_saved_and_exported(scenes, sharpened, proven, capsys):
    result = sweep_here(scenes, "run", grid="0", restored=sharpened)
    assert (result["advice"]["action"], result["best"]["arm"]) == ("restore", "restored")
    assert coco_ap(
        Path("run/annotations/restored/test.json"), Path("run", result["best"]["predictions"])
    ) == pytest.approx(result["best"]["test"]["ap"])
    assert predict(["run", "sharpened/synthetic_test_0001.png", "--out=found"]) == 0
    assert "expects restored frames" in capsys.readouterr().err
    first = Detector("run").predict("sharpened/synthetic_test_0001.png").detections[0]
    assert f'"score": {first.score}' in Path("run", result["best"]["predictions"]).read_text()

    page = Path("run/report.html").read_text()
    assert "The saved model was trained on the restored frames" in page
    wanted = read_restored(check(scenes).usable(), sharpened).digests
    sharpened.rename("moved")
    assert report(["run"]) == 0
    assert Path("run/report.html").read_text() == page
    assert export(["run", "--to=kept", "--images=moved"]) == 0
    assert check(Path("kept")).usable().digests == wanted


def test_a_restoration_earns_its_verdict_with_a_users_trainer(scenes, sharpened):
    trainer = scripted(scenes, lambda frame: frame.id % 2, twins=sharpened)
    result = sweep_with(trainer, scenes, grid="0", restored=sharpened)
    assert (result["advice"]["action"], result["saved"]["arm"]) == ("restore", "restored")


def test_a_new_remedy_is_one_function(scenes, sharpened, monkeypatch):
    words = {"action": "sharpen", "name": "sharpening", "order": "Sharpen every frame"}
    words |= {"trained": "on sharpened frames", "note": "Its frames are in {root}."}

    def change(whole, sweep):
        return remedies.REMEDIES["restored"].change(whole, replace(sweep, restored=sharpened))

    monkeypatch.setitem(remedies.REMEDIES, "sharpened", remedies.Remedy(change, **words))
    result = sweep_with(scripted(scenes, lambda f: f.id % 2, twins=sharpened), scenes, grid="0")
    assert (result["advice"]["action"], result["advice"]["headline"]) == (
        "sharpen",
        "Sharpen every frame.",
    )
    assert "trained on sharpened frames" in Path("run/report.html").read_text()
    assert export(["run", "--to=kept"]) == 0
    assert (
        check(Path("kept")).usable().digests
        == read_restored(check(scenes).usable(), sharpened).digests
    )


def test_a_proven_augmentation_keeps_every_frame(scenes, proven):
    result = sweep_here(scenes, "run", grid="0", augment=True)
    assert result["advice"]["action"] == "augment"
    assert re.search(r"trails of up to \d.\d%", result["advice"]["sentence"])
    config = Detector("run").config
    assert (config.blur_threshold, config.restored) == (0, False)
    assert export(["run", "--to=kept"]) == 0
    assert check(Path("kept")).usable().digests == check(scenes).usable().digests
