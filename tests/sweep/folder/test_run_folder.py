"""No command replaces what is not its own, or loses a result that it has given."""

import errno
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient

from blursweep import Compute, Detector, InputError, Sweep, export_dataset
from detector.check import main as check_command
from detector.data.dataset import count_boxes
from sweep.export import main as export
from sweep.folder.store import Store
from sweep.pipeline import TrialsFailed
from sweep.report.__main__ import main as report
from sweep.run import main as run
from sweep.trials.results import conditions_of
from tests.support.commands import tiny_flags, tiny_recipe
from tests.support.executor import InProcess, sweep_here
from tests.support.exports import check, kinds, write_yolo
from tests.support.files import contents
from tests.support.images import write

pytestmark = pytest.mark.usefixtures("workplace")
OUTPUTS = ("result.json", "report.html", "model", "annotations")


@pytest.fixture(scope="module")
def _trainings(scenes, _empty_store, tmp_path_factory):
    home = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        shutil.copy(_empty_store, home)
        sweep_here(scenes, "run")
    return home / "run/trials"


@pytest.fixture
def sweep(scenes, _trainings):
    """A sweep whose usual trainings are found ready."""

    def run_in(out="run", data=scenes, **options):
        if not Path(out, "trials").exists():
            shutil.copytree(_trainings, Path(out, "trials"))
        return sweep_here(data, out, **options)

    return run_in


def outputs(folder):
    return {name: data for name, data in contents(folder).items() if name.startswith(OUTPUTS)}


def has_pictures(path):
    return "data:image" in Path(path).read_text()


def test_a_failed_sweep_leaves_the_last_good_result_in_place(sweep, capsys):
    sweep(compute=Compute(storage="shared"))
    before = outputs("run")
    with pytest.raises(TrialsFailed) as failure:
        sweep(grid="0", vary=("lr=0.001,1e12",), compute=Compute(storage="shared"))
    assert outputs("run") == outputs("shared/run") == before
    assert json.loads(Path("run/failed.json").read_text()) == failure.value.result
    assert "The last good result stays" in capsys.readouterr().err
    sweep()
    assert not Path("run/failed.json").exists()
    assert not Path("run/earlier").exists()


def test_a_replaced_result_is_kept_named_and_still_opens(sweep, capsys):
    loser = 20 - sweep()["best"]["bt"]
    before = outputs("run")
    assert sweep(grid=str(loser))["best"]["bt"] == loser
    (kept,) = Path("run/earlier").iterdir()
    assert contents(kept) == before != outputs("run")
    assert str(kept.absolute()) in capsys.readouterr().err
    assert Detector(kept).config.classes == ["beverage", "food"]
    assert report([str(kept)]) == export([str(kept), "--to=exported"]) == 0
    assert contents(kept) == before


def test_a_full_disk_while_the_outputs_are_written_changes_none(sweep, monkeypatch):
    loser = 20 - sweep()["best"]["bt"]
    before, real = outputs("run"), Store.write

    def write_but_the_result(store, name, data, **options):
        if "result.json" in name:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(store, name, data, **options)

    monkeypatch.setattr(Store, "write", write_but_the_result)
    with pytest.raises(OSError, match="No space"):
        sweep(grid=str(loser))
    assert outputs("run") == before


def test_a_report_that_cannot_be_drawn_costs_neither_the_result_nor_the_model(sweep, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sweep.report.charts.curve_chart", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            sweep(compute=Compute(storage="shared"))
    assert outputs("run") == outputs("shared/run")
    assert Detector("run").config.classes == ["beverage", "food"]
    logged = json.loads(Path("run/result.json").read_text())["mlflow_run_id"]
    assert Path(f"mlruns/{logged}/artifacts/model/MLmodel").exists()
    assert report(["run"]) == 0


def test_a_verdict_that_changes_is_kept_though_the_trials_are_the_same(swept, tmp_path):
    ignore = shutil.ignore_patterns("earlier")
    folder = shutil.copytree(swept.folder, tmp_path / "run", ignore=ignore)
    flags = [*map(str, swept.flags), f"--out={folder}", r"--group-by=_(\w+_\d{3})"]
    assert run(flags) == 0
    (kept,) = (folder / "earlier").iterdir()
    old, new = (json.loads((path / "result.json").read_text()) for path in (kept, folder))
    assert [trial["val"] for trial in old["trials"]] == [trial["val"] for trial in new["trials"]]
    assert new["verdict"]["units"] < old["verdict"]["units"]


def test_where_the_verdict_goes_against_the_winner_both_models_are_at_hand(sweep, monkeypatch):
    monkeypatch.setattr("sweep.conclusion.choose_winner", lambda cells: cells[1])
    monkeypatch.setattr("sweep.conclusion.choose_saved", lambda trials, _: conditions_of(trials)[0])
    result = sweep()
    best, saved = result["best"], result["saved"]
    assert (best["bt"], saved["bt"], saved["train_images"]) == (20, 0, 48)
    assert best["test"] and saved["test"] and result["tested_models"] == 2
    for folder, model in (("model", saved), ("winner", best)):
        weights = Path(f"run/trials/{model['training']}/model.safetensors").read_bytes()
        assert Path(f"run/{folder}/model.safetensors").read_bytes() == weights
        assert Detector(f"run/{folder}").config.confidence == model["presence"]["confidence"]
    assert "its model is in winner/" in Path("run/report.html").read_text()


def test_storage_leaves_the_users_files_and_other_runs_alone(sweep, capsys):
    theirs = contents(write(Path("shared/frames/annotations/val.json"), "labels").parents[1])
    first = sweep("a/frames", compute=Compute(storage="shared"))
    second = sweep("b/frames", grid="0", compute=Compute(storage="shared"))
    assert contents("shared/frames") == theirs
    places = re.findall("A copy of the run folder is in (.*).", capsys.readouterr().err)
    for place, result in zip(places, (first, second), strict=True):
        assert json.loads(Path(place, "result.json").read_text()) == result
        assert report([place]) == 0


def test_a_second_run_of_the_same_name_gets_its_own_folder_in_storage(sweep):
    sweep("a/run", compute=Compute(storage="shared"))
    before = contents("shared/run")
    for _ in range(2):
        sweep("b/run", grid="0", compute=Compute(storage="shared"))
    assert contents("shared/run") == before
    assert len(list(Path("shared").iterdir())) == 2


def test_the_same_command_on_a_new_machine_goes_on_from_the_storage(sweep, scenes):
    first = sweep("lost/run", compute=Compute(storage="shared"))
    executor = InProcess()
    again = sweep_here(scenes, "new/run", executor, compute=Compute(storage="shared"))
    assert (executor.trained, again["best"]) == ([], first["best"])
    assert [path.name for path in Path("shared").iterdir()] == ["run"]


def test_storage_gets_only_this_runs_part_of_mlflow(sweep):
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    other = client.create_run(client.create_experiment("secret-project")).info.run_id
    client.log_param(other, "secret", "recipe")
    sweep("secret-run")
    result = sweep(compute=Compute(storage="shared"))
    assert b"secret-" not in Path("shared/run/mlflow.db").read_bytes()
    copy = MlflowClient(f"sqlite:///{Path.cwd()}/shared/run/mlflow.db")
    runs = copy.search_runs([experiment.experiment_id for experiment in copy.search_experiments()])
    wanted = {result["mlflow_run_id"], *(trial["mlflow_run_id"] for trial in result["trials"])}
    assert {run.info.run_id for run in runs} == wanted
    assert len(copy.get_metric_history(result["trials"][0]["mlflow_run_id"], "train/loss")) == 4


def test_a_copied_folder_gets_its_own_mlflow_run_and_a_moved_one_keeps_its(sweep):
    first = sweep()
    logged = contents(f"mlruns/{first['mlflow_run_id']}")
    shutil.copytree("run", "copy")
    assert report(["copy", "--no-pictures"]) == 0
    copied = sweep("copy", grid=str(20 - first["best"]["bt"]))
    assert copied["mlflow_run_id"] != first["mlflow_run_id"]
    assert contents(f"mlruns/{first['mlflow_run_id']}") == logged
    Path("run").rename("moved")
    assert sweep("moved")["mlflow_run_id"] == first["mlflow_run_id"]


def test_a_store_that_was_left_half_made_is_made_anew(sweep, capsys):
    Path("mlflow.db").unlink()
    with closing(sqlite3.connect("mlflow.db")) as store, store:
        store.execute("CREATE TABLE experiments (experiment_id INTEGER, lifecycle_stage TEXT)")
        store.execute("CREATE TABLE _alembic_tmp_experiments (experiment_id INTEGER)")
        store.execute("CREATE TABLE alembic_version AS SELECT '451aebb31d03' AS version_num")
    assert sweep()["mlflow_run_id"]
    assert "warning" not in capsys.readouterr().err


def test_another_programs_database_is_not_made_anew(sweep, capsys):
    Path("mlflow.db").unlink()
    with closing(sqlite3.connect("mlflow.db")) as store, store:
        store.execute("CREATE TABLE experiments AS SELECT 'mine' AS name")
    assert sweep()["mlflow_run_id"] is None
    assert re.search("warning: MLflow(?!.*SQL:)", capsys.readouterr().err)
    with closing(sqlite3.connect("mlflow.db")) as store:
        assert store.execute("SELECT name FROM experiments").fetchall() == [("mine",)]


@pytest.mark.parametrize("out", [".", "labels", "images/train/run"])
def test_no_output_goes_among_a_datasets_own_files(out, capsys):
    before = contents(root := write_yolo(Path("yolo")))
    assert run(["--data=yolo", "--grid=0", f"--out={root / out}", *tiny_flags()]) == 2
    assert check_command(["yolo", f"--to-coco={root / out}"]) == 2
    assert capsys.readouterr().err.count("among the dataset's own files") == 2
    assert contents(root) == before


@pytest.mark.parametrize("output", ["run", "coco", "a run's files at the root"])
def test_an_output_in_a_datasets_folder_never_hides_a_correction(output):
    root = write_yolo(Path("yolo").absolute())
    if output == "coco":
        assert check_command(["yolo", "--to-coco=yolo/coco"]) == 0
    else:
        sweep_here(root, "yolo/run", grid="0")
    if output == "a run's files at the root":
        for path in Path("yolo/run").iterdir():
            path.rename(root / path.name)
    before = count_boxes(check(root).usable().splits["train"]).total()
    write(root / "labels/train/c.txt", "0 .5 .5 .2 .2")
    checked = check(root)
    assert (checked.format, count_boxes(checked.usable().splits["train"]).total()) == (
        "YOLO",
        before + 1,
    )
    assert set(kinds(checked)) <= {"unused_file"}


def test_a_report_is_not_replaced_by_one_that_lacks_its_pictures(sweep, scenes, capsys):
    sweep(data=shutil.copytree(scenes, "data"))
    before = outputs("run")
    assert report(["run", "--images=dtaa"]) == 2
    Path("data").rename("moved")
    assert report(["run"]) == 2
    assert capsys.readouterr().err.count("--images DIR") == 2
    assert report(["run", "--images=moved"]) == 0
    assert outputs("run") == before


@pytest.mark.parametrize("command", ["report", "run"])
def test_no_pictures_reaches_every_copy_and_is_remembered(sweep, command):
    options = {"compute": Compute(storage="shared")}
    options["grid"] = str(20 - sweep(**options)["best"]["bt"])
    sweep(**options)
    reports = list(Path().rglob("report.html"))
    assert list(map(has_pictures, reports)) == [True] * 5
    if command == "report":
        assert report(["run", "--no-pictures"]) == 0
    else:
        sweep(no_pictures=True, grid=options["grid"])
    assert not any(map(has_pictures, reports))
    assert not any("synthetic_val_" in path.read_text() for path in reports)
    assert report(["run"]) == 0
    assert not sweep(**options)["pictures"]
    assert not any(map(has_pictures, reports))


def test_the_recipe_is_stated_as_it_was_used(sweep):
    result = sweep(grid="0", vary=("steps=4,6",))
    used = {4: 1, 6: 2}[result["best"]["varied"]["steps"]]
    assert result["best_recipe"]["warmup_steps"] == used
    assert f"warmup_steps {used}," in Path("run/report.html").read_text()
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    shared = client.get_run(result["mlflow_run_id"]).data.params
    assert not {"recipe/steps", "recipe/warmup_steps"} & shared.keys()
    result = sweep()
    assert result["recipe"]["warmup_steps"] == 1
    assert client.get_run(result["mlflow_run_id"]).data.params["recipe/warmup_steps"] == "1"


@pytest.mark.parametrize(
    "call",
    [
        lambda: Sweep(budget="Steps"),
        lambda: Sweep(preset="Quick"),
        lambda: Sweep(seeds=2.5),
        lambda: Sweep(control="no"),
        lambda: Sweep(vary="lr=0.1,0.2"),
        lambda: Compute(gpus_per_trial="1"),
        lambda: check(Path(), drop="tea"),
        lambda: sweep_here("nowhere", "run", recipe=tiny_recipe(optimizer="SGD")),
        lambda: export_dataset("run", "to", format="COCO"),
        lambda: Detector("run", device="gpu"),
    ],
)
def test_the_api_refuses_what_the_command_line_would(call):
    with pytest.raises(InputError, match=r"is not one of|cannot be"):
        call()


def spoilt(data):
    """Cut short, zeroed, and as JSON of other shapes."""
    yield from (data[: len(data) // 2], bytes(len(data)), b"[]", b"{}", b'{"format": 2}')
    if data.startswith(b"{"):
        document = json.loads(data)
        yield from (json.dumps(document | {key: [None]}).encode() for key in document)


@pytest.mark.parametrize(
    "pattern",
    [
        "result.json",
        "annotations/val.json",
        "selections/*",
        "trials/*/training.json",
        "trials/*/val-*.npz",
        "trials/*/val-*[0-9a-f].json",
    ],
)
def test_a_damaged_file_is_named_and_the_sweep_mends_it(sweep, pattern, capsys):
    good = sweep()
    originals = {path: path.read_bytes() for path in Path("run").glob(pattern)}
    for versions in zip(*map(spoilt, originals.values()), strict=True):
        for path, data in zip(originals, versions, strict=True):
            path.write_bytes(data)
        capsys.readouterr()
        shutil.rmtree("kept", ignore_errors=True)
        failed = (
            export(["run", "--bt=20", "--to=kept"]) if "selections" in pattern else report(["run"])
        )
        if failed or versions[0] == b"{}":  # some spoil only what neither reads
            assert re.match(r"error: \S*run/\S+ is damaged", capsys.readouterr().err)
    for path, data in originals.items():
        path.write_bytes(data[:50])
    assert sweep()["best"] == good["best"]
    assert report(["run"]) == 0


@pytest.mark.parametrize("errors", [1, 99])
def test_an_error_in_collecting_one_trial_ends_no_other(scenes, monkeypatch, errors):
    real, first = Store.read, []

    def read_unless_unlucky(store, name):
        if "shared" in store.location and name.endswith(".npz"):
            first.append(store)
            if store == first[0] and first.count(store) <= errors:
                raise OSError("AWS Error NETWORK_CONNECTION")
        return real(store, name)

    monkeypatch.setattr(Store, "read", read_unless_unlucky)
    options = {"executor": (executor := InProcess()), "compute": Compute(storage="shared")}
    if errors > 1:
        with pytest.raises(TrialsFailed, match=r"BT=0 seed 0: .*NETWORK") as failure:
            sweep_here(scenes, "run", **options)
        assert [t["status"] for t in failure.value.result["trials"]] == ["failed", "finished"]
        monkeypatch.setattr(Store, "read", real)
    assert sweep_here(scenes, "run", **options)["best"]
    assert executor.trained == ["BT=0 seed 0", "BT=20 seed 0"]
