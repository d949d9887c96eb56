import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

import blursweep
from tests.support.commands import BIN, PROJECT, tiny_flags
from tests.support.images import write

VERBS = ["survey", "run", "check", "score", "predict", "evaluate", "export", "report"]


def call(*arguments, cwd=None):
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("verb", VERBS)
def test_help_loads_nothing_heavy(verb):
    done = call(sys.executable, "-X", "importtime", "-m", "blursweep", verb, "--help")
    assert f"blursweep {verb}" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "tyro" in imported
    assert not imported & {"torch", "ray", "mlflow", "scipy", "cv2"}


def test_every_public_name_resolves():
    assert all(getattr(blursweep, name) for name in blursweep.__all__)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_goes_from_labels_to_frames_csv(source, scenes, tmp_path):
    copy = tmp_path / "project"
    shutil.copytree(
        PROJECT,
        copy,
        ignore=shutil.ignore_patterns(".*", "runs", "mlruns", "build", "*.egg-info", "__pycache__"),
    )
    if source == "wheel":
        call(BIN / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, copy)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        for words in (
            "init",
            "add .",
            "-c user.name=test -c user.email=test@localhost commit -m all",
        ):
            call("git", *words.split(), cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    venv = tmp_path / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(BIN / "pip", "--python", venv / "bin/python", "install", "--no-deps", requirement)
    shutil.rmtree(copy)
    # Borrow the dependencies. Their own .pth files, which lead to the checkout, stay unread.
    write(
        next(venv.glob("lib/*/site-packages")) / "dependencies.pth", sysconfig.get_path("purelib")
    )
    assert (
        str(venv)
        in call(venv / "bin/python", "-c", "import sweep; print(sweep)", cwd=tmp_path).stdout
    )

    program = venv / "bin/blursweep"
    done = call(
        program,
        "run",
        "--data",
        scenes,
        "--grid",
        "0,20",
        "--seeds=1",
        "--out",
        "run",
        "--json",
        *tiny_flags(),
        cwd=tmp_path,
    )
    assert (
        json.loads(done.stdout)["verdict"]["sentence"] in (tmp_path / "run/report.html").read_text()
    )
    call(program, "predict", "run/model", scenes / "test", "--out", "found", cwd=tmp_path)
    assert len((tmp_path / "found/frames.csv").read_text().splitlines()) == 17
    assert "Table 1" in call(program, "check", scenes).stdout
    assert call(program, "evaluate", "run/model", scenes, cwd=tmp_path).stdout.startswith("AP ")
    call(program, "export", "run", "--to", "kept", cwd=tmp_path)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("benchmarks.gpu", {"ray", "mlflow", "pycocotools", "cv2", "tyro", "rich", "safetensors"}),
        ("benchmarks.gpu", {"platformdirs", "filelock", "msgspec"}),
        ("detector.train.fit", {"pycocotools", "cv2", "tyro", "rich", "safetensors", "msgspec"}),
        ("detector.pyfunc", {"ray", "mlflow", "pycocotools", "tyro", "rich", "platformdirs"}),
    ],
)
def test_what_must_run_with_little_installed(module, unwanted):
    script = f"import sys; sys.modules.update(dict.fromkeys({unwanted})); import {module}"
    call(sys.executable, "-c", script, cwd=PROJECT)
