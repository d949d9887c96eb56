import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.measures import auc, photographed
from blur import index
from blur.images import decode
from blur.laplacian import laplacian_score, score_inside
from blur.motion import motion_score
from blur.score import main, score_images
from blur.shake import shaken, trail_kernel
from blur.support.errors import InputError
from detector.data.synthetic import scene
from tests.support.images import encode, noise, write

SCENE = scene(np.random.default_rng(1))[0]


def smeared(pixels, degrees, length):
    kernel = np.zeros((31, 31), np.float32)
    kernel[15, 15 - length // 2 : 16 + length // 2] = 1
    kernel = cv2.warpAffine(kernel, cv2.getRotationMatrix2D((15, 15), degrees, 1), (31, 31))
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())


@pytest.mark.parametrize("degrees", [0, 30, 45, 90, 123])
def test_motion_falls_with_blur_in_any_direction(degrees):
    sharp, short, long = (motion_score(smeared(SCENE, degrees, length)) for length in (1, 5, 11))
    assert sharp > 1.2 * short > 1.2**2 * long


def test_motion_is_swayed_by_neither_light_nor_noise_nor_size():
    blurred = smeared(SCENE, 20, 9)
    grain = np.random.default_rng(0).normal(0, 5, (*SCENE.shape[:2], 1))
    noisy = (blurred + grain).clip(0, 255).astype(np.uint8)
    assert laplacian_score(noisy) > laplacian_score(SCENE // 3)
    assert motion_score(noisy) < 0.7 * motion_score(SCENE // 3)
    assert motion_score(SCENE // 3) == pytest.approx(motion_score(SCENE), rel=0.05)
    small, large = (cv2.resize(blurred, (side, side)) for side in (600, 2100))
    assert motion_score(small) == pytest.approx(motion_score(large), rel=0.1)


def test_motion_tells_shaken_photos_from_sharp_ones_when_dim_and_noisy(real_data):
    frames = photographed(sorted((real_data / "food/val").iterdir())[:160], dim=True, noise=True)
    assert (
        auc(list(map(motion_score, frames))) > 0.95 > 0.8 > auc(list(map(laplacian_score, frames)))
    )


@given(st.integers(1, 700), st.integers(1, 40), st.sampled_from([0, 1, 255]))
def test_any_picture_has_a_motion_score(width, height, most):
    assert 0 <= motion_score(np.minimum(noise(0, width, height), most)) < 200


def test_fine_texture_is_not_taken_for_blur():
    texture = noise(0, 300, 300)
    assert motion_score(texture) > 1.3 * motion_score(smeared(texture, 0, 5))


@given(st.floats(0, 80), st.integers(0, 999))
def test_a_trail_neither_shifts_nor_dims_a_frame(length, seed):
    kernel = trail_kernel(length, np.random.default_rng(seed))
    centre = [(kernel * axis).sum() for axis in np.indices(kernel.shape)]
    assert centre == pytest.approx([side // 2 for side in kernel.shape], abs=1e-3)
    assert kernel.sum() == pytest.approx(1, abs=1e-5)


def test_the_score_inside_boxes_ignores_the_rest_and_counts_an_overlap_once():
    pixels = shaken(SCENE, 15, np.random.default_rng(0))
    pixels[40:100, 20:120] = noise(0, 100, 60)
    laplacian = cv2.Laplacian(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.CV_64F)
    both = [(30, 50, 50, 40), (60.5, 50, 49.2, 40)]
    assert score_inside(pixels, both) == pytest.approx(laplacian[50:90, 30:110].var())
    assert score_inside(pixels, [(0, 0, *pixels.shape[1::-1])], size=64) == pytest.approx(
        laplacian_score(pixels, size=64)
    )


def test_motion_comes_from_the_laplacians_decoding_and_is_cached(tmp_path, monkeypatch, capsys):
    file = write(tmp_path / "a.png", encode(noise(77), "PNG"))
    pixels, decodings, real = decode(file.read_bytes()).pixels, [], decode
    monkeypatch.setattr("blur.images.decode", lambda *data: decodings.append(1) or real(*data))
    assert main([str(tmp_path), "--measure=motion"]) == 0
    assert capsys.readouterr().out == f"image,score\na.png,{motion_score(pixels)}\n"
    assert score_images(tmp_path, measure="motion").scores == {"a.png": motion_score(pixels)}
    assert score_images(tmp_path).scores == {"a.png": laplacian_score(pixels)}
    assert len(decodings) == 1
    for box in ((0, 0, 9, 9), (5, 5, 9, 9), (0, 0, 9, 9)):
        (found,) = index.measure([file], regions=[(box,)])
        assert found.of(index.IN_REGIONS) == score_inside(pixels, [box])
    assert len(decodings) == 3
    with pytest.raises(InputError, match="is not one of"):
        score_images(tmp_path, measure="boxes")
