"""What a saved model can be given: frames in memory, and crowds. It is untrained."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from mlflow import pyfunc
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from PIL import Image

from benchmarks.predicting import write_untrained_model
from blur.laplacian import laplacian_score
from blursweep import Detector, InputError
from detector.data.dataset import Box, Frame
from detector.recipe import PRESETS
from tests.support.footage import photo
from tests.support.images import encode, noise, write


def test_every_form_of_a_frame_gives_one_prediction(model, tmp_path):
    detector, rgb = Detector(model), noise(0)
    path = write(tmp_path / "turned.png", encode(rgb, "PNG", orientation=6))
    right, rgba = detector.predict(path), np.dstack([rgb, rgb[..., 0]])
    forms = path.read_bytes(), Image.open(path), Image.fromarray(rgba), rgb, rgba, rgb.copy("F")
    assert [detector.predict(form) for form in forms] == [right] * 6
    assert (
        detector.predict(rgb[..., ::-1], channels="bgr")
        == right
        != detector.predict(rgb[..., ::-1])
    )
    assert detector.predict(rgb[..., 0]) == detector.predict(Image.fromarray(rgb[..., 0]))
    for bad in (rgb / 255, rgb.transpose(2, 0, 1), rgb[:0], None):
        with pytest.raises(InputError, match="The image: it is"):
            detector.predict(bad)


def test_a_folders_name_is_not_taken_for_a_list_of_frames(model):
    with pytest.raises(InputError, match="Give a list"):
        Detector(model).predict_each("day")


def test_a_cameras_buffer_may_be_filled_anew(model):
    def camera(buffer):
        for seed in range(12):
            buffer[:] = noise(seed)
            yield buffer

    found = Detector(model).predict_each(camera(noise(0)), channels="bgr")
    assert [p.blur_score for p in found] == [laplacian_score(noise(seed)) for seed in range(12)]


def test_the_confidence_can_be_overridden(model):
    scores = [found.score for found in Detector(model).predict(noise(0)).detections]
    assert len(Detector(model, confidence=scores[2]).predict(noise(0)).confident) == 3
    assert not Detector(model, confidence=1).predict(noise(0)).present
    with pytest.raises(InputError, match="--confidence 50"):
        Detector(model, confidence=50)


def test_a_threshold_is_applied_at_the_scale_that_it_was_chosen_at(model):
    sharp = cv2.resize(photo(0), (512, 512), interpolation=cv2.INTER_NEAREST)
    shaken = cv2.blur(sharp, (9, 9))
    small = cv2.resize(shaken, (128, 128), interpolation=cv2.INTER_AREA)
    threshold, detector = 2 * laplacian_score(shaken), Detector(model)
    assert laplacian_score(small) > threshold
    detector.config = replace(detector.config, longer_sides=(500, 520))
    assert detector.predict(small, channels="bgr").blur_score == laplacian_score(small)
    detector.config = replace(detector.config, blur_threshold=threshold)
    large = cv2.resize(sharp, (2048, 2048))
    found = list(detector.predict_each([shaken, small, sharp, large], channels="bgr"))
    assert [prediction.blurry for prediction in found] == [True, True, False, False]
    assert found[0].blur_score == laplacian_score(shaken) and laplacian_score(large) < threshold


def test_a_model_gets_room_for_a_crowd(tmp_path):
    write_untrained_model(tmp_path, PRESETS["quick"].architecture)
    detector, pixels = Detector(tmp_path), noise(0, 256, 256)
    counts = []
    for boxes in (5, 400):
        frame = Frame(1, "", 256, 256, "", 0, (Box("food", 0, 0, 1, 1),) * boxes)
        detector._network.model.roi_heads.nms_thresh = 1
        counts.append(len([*detector.coco_results([frame], {"food": 1}, lambda _: pixels)]))
    assert counts[0] <= 100 < counts[1]


def test_the_mlflow_model_opens_a_path_but_never_text(model, tmp_path):
    path = write(tmp_path / "private.png", encode(noise(0), "PNG"))
    saving = {"loader_module": "detector.pyfunc", "data_path": str(model), "pip_requirements": []}
    pyfunc.save_model(tmp_path / "logged", **saving)
    logged, score = pyfunc.load_model(tmp_path / "logged"), Detector(model).predict(path).blur_score
    for given in (
        path,
        [path],
        pd.DataFrame({"a": [path]}),
        noise(0),
        [Image.open(path)],
    ):
        assert logged.predict(given)["blur_score"].tolist() == [score]

    def serve(body):
        return scoring_server.invocations(
            json.dumps(body).encode(), "application/json", logged, None
        )

    for form in (lambda x: {"inputs": [x]}, lambda x: {"dataframe_records": [{"image": x}]}):
        answer = serve(form(base64.encodebytes(path.read_bytes()).decode()))
        assert json.loads(answer.response)["predictions"][0]["blur_score"] == score
        with pytest.raises(MlflowException) as refusal:
            serve(form(str(path)))
        assert "never opened as a path" in refusal.value.serialize_as_json()
    with pytest.raises(MlflowException, match="never opened as a path"):
        logged.predict([str(path)])
    images = [noise(seed, 64 + 32 * (seed % 3)) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = [table.detections[0] for table in pool.map(logged.predict, images)]
    assert together == [logged.predict(image).detections[0] for image in images]


def test_a_gpu_that_torch_cannot_use_is_passed_over_in_torchs_words(model, monkeypatch, capsys):
    def too_old(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nSearch for it online.")

    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda._lazy_init", too_old)
    assert Detector(model).predict(noise(0)).detections
    assert "(CUDA error: no kernel image is available)" in capsys.readouterr().err
    with pytest.raises(InputError, match="no kernel image"):
        Detector(model, device="cuda")


def test_only_a_frame_that_looks_crowded_gets_room_for_a_crowd(tmp_path):
    write_untrained_model(tmp_path, PRESETS["quick"].architecture)
    counts = []
    for confidence in (1, 0.05):
        detector = Detector(tmp_path, confidence=confidence)
        detector.config = replace(detector.config, most_boxes=400)
        detector._network.model.roi_heads.nms_thresh = 1
        counts.append(len(detector.predict(noise(0, 256, 256)).detections))
    assert counts[0] <= 100 < counts[1]
