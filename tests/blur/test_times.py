from datetime import datetime

import pytest

from blur.times import time_in, times_in_names


@pytest.mark.parametrize(
    "text",
    [
        "2026:12:30 20:05:09",
        "p1/20261230_200509.jpg",
        "IMG_20261230200509.jpg",
        "PXL_20261230_200509123.jpg",
        "2026-12-30T20-05-09_0001.png",
        "2026-12-30 at 08.05.09 PM.png",
        "2026-12-30/200509.jpg",
    ],
)
def test_the_usual_spellings(text):
    assert time_in(text) == datetime(2026, 12, 30, 20, 5, 9)


@pytest.mark.parametrize("text", ["20261230_0001.jpg", "20261330_200509", "0000:00:00 00:00:00"])
def test_what_is_no_time(text):
    assert time_in(text) is None


def test_a_videos_time_or_a_counter_in_frames_names_is_no_time_of_theirs():
    assert len(times_in_names(f"20261230_0800{n:02}.jpg" for n in range(60))) == 60
    assert not times_in_names(f"VID_20261230_080000_{n:04}.jpg" for n in range(60))
    assert not times_in_names(f"20261230_{n:06}.jpg" for n in range(200))
