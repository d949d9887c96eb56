"""One reading of each image: its orientation, its depth and its kind."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from blur.images import UnreadableImage, decode, from_pillow
from blur.score import score_images
from tests.support.images import encode, noise, write


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_the_turn_that_is_told_is_the_turn_that_was_made(kind, orientation):
    upright = np.zeros((48, 64, 3), np.uint8)
    upright[:16, :16] = 255
    data = encode(upright, kind, orientation=orientation)
    pixels, told, _ = decode(data)
    assert told == orientation
    for own in (pixels, from_pillow(Image.open(io.BytesIO(data))).pixels):
        assert np.array_equal(own > 128, upright > 128)


def test_exif_may_follow_a_pngs_pixels():
    data = encode(noise(0), "PNG", orientation=6)
    start = data.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(data[start : start + 4])
    pixels, orientation, _ = decode(data[:start] + data[end:-12] + data[start:end] + data[-12:])
    assert orientation == 6 and np.array_equal(pixels[..., ::-1], noise(0))


def test_xmp_turns_nothing():
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    Image.fromarray(noise(0)).save(file := io.BytesIO(), "JPEG", xmp=xmp)
    for pixels, orientation, _ in (decode(file.getvalue()), from_pillow(Image.open(file))):
        assert (pixels.shape, orientation) == ((48, 64, 3), 1)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("grey", [False, True])
def test_16_bits_are_read_only_where_they_are_used(suffix, grey):
    values = (noise(0)[..., 0] if grey else noise(0)).astype(np.uint16)
    whole, narrow, black = (cv2.imencode(suffix, values * n)[1].tobytes() for n in (257, 16, 0))
    assert np.array_equal(decode(whole).pixels[..., 0], noise(0)[..., 0])
    assert not decode(black).pixels.any()
    with pytest.raises(UnreadableImage, match="16-bit image whose values end at 4,080"):
        decode(narrow)


def test_no_picture_is_passed_over_in_silence(tmp_path):
    write(tmp_path / "a.avif", encode(noise(0), "AVIF"))
    write(tmp_path / "b.gif", encode(noise(0), "GIF"))
    write(tmp_path / "c.HEIC", b"\0\0\0\x18ftypheic")
    first, second = (Image.fromarray(noise(seed)) for seed in (0, 1))
    first.save(tmp_path / "d.gif", save_all=True, append_images=[second])
    result = score_images(tmp_path)
    assert list(result.scores) == ["a.avif", "b.gif"]
    assert "HEIC" in result.unreadable["c.HEIC"] and "animation" in result.unreadable["d.gif"]
