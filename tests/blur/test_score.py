import csv
import io
import os
import sqlite3
import subprocess
import time

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from blur import index
from blur.images import UnreadableImage, decode
from blur.laplacian import laplacian_score
from blur.score import score_images
from tests.support.commands import background, command, run, wait_until
from tests.support.images import encode, noise, write


def by_the_book(pixels):
    return cv2.Laplacian(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.CV_64F).var()


@pytest.fixture
def _own_index(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(index, "_SETTLED_NS", 0)


@pytest.fixture
def photos(tmp_path, _own_index):
    for number in range(3):
        write(tmp_path / "photos" / f"{number}.jpg", encode(noise(number)))
    return tmp_path / "photos"


@given(st.integers(1, 3000), st.integers(1, 300), st.booleans())
def test_score_is_the_variance_of_the_laplacian(width, height, extreme):
    pixels = noise(width, width, height)
    if extreme:
        pixels = np.where(pixels[..., :1] > 127, 255, 0).repeat(3, axis=2).astype(np.uint8)
    assert laplacian_score(pixels) == pytest.approx(by_the_book(pixels), rel=1e-9)


def test_real_photos_are_scored_upright(real_data):
    folder = real_data / "formats/exif-orientation"
    scores = score_images(folder).scores
    assert len(scores) == 18
    for name, score in scores.items():
        assert score == pytest.approx(by_the_book(cv2.imread(str(folder / name))), rel=1e-9)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_decodes_upright(orientation):
    decoded = decode(encode(noise(0), "PNG", orientation=orientation))
    assert np.array_equal(decoded.pixels[..., ::-1], noise(0))
    assert decoded.orientation == orientation


@pytest.mark.parametrize(("kind", "mode"), [("PNG", "L"), ("PNG", "RGBA"), ("JPEG", "CMYK")])
def test_colour_modes_decode_as_they_look(kind, mode):
    data = encode(np.full((16, 16, 3), (200, 80, 30), np.uint8), kind, mode=mode)
    looks = np.array(Image.open(io.BytesIO(data)).convert("RGB"))
    assert np.abs(decode(data).pixels[..., ::-1].astype(int) - looks).max() <= 3


def test_sixteen_bits_decode_to_eight():
    deep = cv2.imencode(".png", noise(0).astype(np.uint16) * 257)[1].tobytes()
    assert np.array_equal(decode(deep).pixels, noise(0))


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_cut_off_jpeg_is_refused(share, ending):
    data = encode(noise(0, 256, 256))
    with pytest.raises(UnreadableImage, match="cut off"):
        decode(data[: int(share * len(data))] + ending)


def test_a_grey_jpeg_and_one_with_a_trailer_are_whole():
    assert (decode(encode(np.full((64, 64, 3), 128, np.uint8))).pixels == 128).all()
    whole = encode(noise(0))
    assert np.array_equal(decode(whole + b"a phone's video").pixels, decode(whole).pixels)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused():
    buffer = io.BytesIO()
    Image.new("1", (13_000, 13_000)).save(buffer, "PNG")
    with pytest.raises(UnreadableImage, match="160 megapixels"):
        decode(buffer.getvalue())


def test_known_and_moved_files_are_not_decoded_again(photos, monkeypatch):
    first = score_images(photos)
    monkeypatch.setattr("blur.images.decode", lambda data: pytest.fail("decoded again"))
    assert score_images(photos) == first
    assert score_images(photos.rename(photos.with_name("moved"))) == first


def test_a_replacement_of_the_same_size_and_date_is_noticed(photos):
    path = write(photos / "a.bmp", encode(noise(0), "BMP"))
    before, stat = score_images(path).scores["a.bmp"], path.stat()
    time.sleep(0.02)  # the kernel's clock tick
    path.write_bytes(encode(noise(0) // 2, "BMP"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert score_images(path).scores["a.bmp"] == pytest.approx(before / 4, rel=0.05)


def test_each_score_size_has_its_own_scores(photos):
    half = cv2.resize(cv2.imread(str(photos / "0.jpg")), (32, 24), interpolation=cv2.INTER_AREA)
    score_images(photos)
    assert score_images(photos, score_size=32).scores["0.jpg"] == pytest.approx(by_the_book(half))


def test_a_damaged_index_is_rebuilt(photos):
    first = score_images(photos)
    index.index_path().write_bytes(b"rubbish" * 1000)
    assert score_images(photos) == first
    assert sqlite3.connect(index.index_path()).execute("PRAGMA user_version").fetchone() == (1,)


def test_the_index_survives_a_kill_and_two_writers(photos):
    for number in range(200):
        write(photos / f"{number}.jpg", encode(noise(number, 320, 240)))
    scoring = command("blur.score", photos)
    with background(scoring, stdout=subprocess.DEVNULL):
        wait_until(index.index_path().exists, pause=0.001)
    pair = [subprocess.Popen(scoring, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (process.communicate()[0] for process in pair)
    assert [process.returncode for process in pair] == [0, 0]
    assert first == second
    assert first.count(b"\n") == 201


def test_the_command_prints_sorted_csv_and_leaves_the_folder_alone(photos):
    for name in ("sub/é, b.JPG", "=1+1.jpg", "._0.jpg"):
        write(photos / name, encode(noise(9)))
    before = sorted(photos.rglob("*"))
    header, *rows = csv.reader(io.StringIO(run("blur.score", photos).stdout))
    assert header == ["image", "score"]
    assert [name for name, _ in rows] == ["0.jpg", "1.jpg", "2.jpg", "./=1+1.jpg", "sub/é, b.JPG"]
    assert float(rows[0][1]) == laplacian_score(cv2.imread(str(photos / "0.jpg")))
    assert sorted(photos.rglob("*")) == before


def test_the_command_names_unreadable_files(photos):
    write(photos / "empty.jpg", b"")
    done = run("blur.score", photos, status=2)
    assert "empty.jpg" in done.stderr
    assert done.stdout.count("\n") == 4
