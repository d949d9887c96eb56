"""`predict` on videos, going on where it stopped, and leaving users' edits alone."""

import json
import resource
import shutil
import signal
import subprocess

import pytest

from detector.predict import main as predict
from detector.serve.detector import Detector
from tests.support.commands import background, command, wait_until
from tests.support.files import read_csv
from tests.support.images import encode, noise, write
from tests.support.videos import write_video


def names_in(out):
    return [row["image"] for row in read_csv(out / "frames.csv")]


def detected_in(out):
    return {found["file_name"] for found in json.loads((out / "detections.json").read_text())}


@pytest.fixture
def looked_at(monkeypatch):
    """The frames that went to the model."""
    frames, prepare = [], Detector.prepare
    monkeypatch.setattr(
        Detector, "prepare", lambda *args, **kwargs: frames.append(1) or prepare(*args, **kwargs)
    )
    return frames


def test_videos_alone_and_in_a_folder(model, tmp_path, capsys):
    meal = write_video(tmp_path / "day/meal.mp4", 25)
    meal = meal.rename(meal.with_name("meal %03d.MP4"))
    write(tmp_path / "day/a.jpg", encode(noise(0)))
    write(tmp_path / "day/broken.mov", b"\0" * 999)
    write(tmp_path / "day/film.r3d", b"\0")
    whole = write_video(tmp_path / "whole.avi", 60).read_bytes()
    write(tmp_path / "day/cut.avi", whole[: len(whole) * 2 // 3])
    out, own = tmp_path / "out", [f"{meal.name}#{number}" for number in (0, 10, 20)]

    assert predict([str(model), str(meal), f"--out={out}", "--draw"]) == 0
    assert names_in(out) == own and (out / f"pictures/{own[1]}.jpg").is_file()
    assert [float(row["seconds"]) for row in read_csv(out / "frames.csv")] == [0, 1, 2]
    assert predict([str(model), str(meal.parent), f"--out={out}"]) == 0
    assert "Passed over 1 file of no known image or video kind: .r3d" in capsys.readouterr().err
    names = names_in(out)
    assert names[:3] == ["a.jpg", "cut.avi#0", "cut.avi#10"] and names[-3:] == own
    assert detected_in(out) == {*names}
    causes = {row["image"]: row["cause"] for row in read_csv(out / "unreadable.csv")}
    assert list(causes) == ["broken.mov", "cut.avi"] and "of its 6.0 s" in causes["cut.avi"]
    assert predict([str(model), str(tmp_path / "day/broken.mov"), f"--out={out}"]) == 2
    assert predict([str(model), str(meal), f"--out={out}", "--every=-1"]) == 2


def test_only_new_and_changed_files_are_looked_at(model, tmp_path, looked_at):
    for number in range(5):
        write(tmp_path / f"day/{number}.jpg", encode(noise(number)))
    flags, out = [str(model), str(tmp_path / "day")], tmp_path / "out"
    for more in ([], ["--gap=5", "--shortest=0", "--confidence=0.1", "--blur-threshold=9"]):
        assert predict([*flags, f"--out={out}", *more]) == 0
    assert len(looked_at) == 5
    write(tmp_path / "day/1.jpg", encode(noise(11)))
    write(tmp_path / "day/new.jpg", encode(noise(12)))
    (tmp_path / "day/2.jpg").unlink()
    assert predict([*flags, f"--out={out}"]) == 0 and len(looked_at) == 7
    assert predict([*flags, f"--out={tmp_path / 'anew'}"]) == 0
    assert read_csv(out / "frames.csv") == read_csv(tmp_path / "anew/frames.csv")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_it_goes_on_after_an_interruption_unless_the_tables_were_edited(
    model, tmp_path, sent, looked_at
):
    long, out = write_video(tmp_path / "long.avi", 1500), tmp_path / "out"
    flags = [str(model), str(long), f"--out={out}", "--every=0"]
    with background(command("detector.predict", *flags), stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: (out / "frames.csv").exists() and len(names_in(out)) > 20)
        process.send_signal(sent)
        assert process.wait() != 0
    names, before = names_in(out), (out / "frames.csv").read_bytes()
    assert names == [f"long.avi#{n}" for n in range(len(names))] and len(names) < 1500
    assert detected_in(out) >= {*names}
    write(out / "frames.csv", before + b"my note\n")
    assert predict(flags) == 2 and (out / "frames.csv").read_bytes().endswith(b"my note\n")
    write(out / "frames.csv", before)
    assert predict(flags) == 0 and len(looked_at) <= 1500 - len(names)
    assert names_in(out) == [f"long.avi#{n}" for n in range(1500)]


def test_an_edited_copy_of_the_tables_is_never_replaced(model, tmp_path):
    frame, out = write(tmp_path / "a.jpg", encode(noise(0))), tmp_path / "out"
    assert predict([str(model), str(frame), f"--out={out}"]) == 0
    copy = shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    write(copy / "frames.csv", edited := (copy / "frames.csv").read_bytes() + b"my note\n")
    assert predict([str(model), str(frame), f"--out={copy}"]) == 2
    assert (copy / "frames.csv").read_bytes() == edited


def test_a_write_that_fails_leaves_whole_tables(model, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    out = tmp_path / "out"
    flags = [str(model), str(tmp_path / "day"), f"--out={out}", "--every=0"]
    write(tmp_path / "day/a.jpg", encode(noise(0)))
    assert predict(flags) == 0
    write_video(tmp_path / "day/long.avi", 300)
    words = command("detector.predict", *flags)
    failed = subprocess.run(words, preexec_fn=limit_files, capture_output=True, text=True)
    assert failed.returncode and "Traceback" not in failed.stderr
    assert detected_in(out) >= {*names_in(out)} >= {"a.jpg"}
    assert predict(flags) == 0 and len(names_in(out)) == 301
