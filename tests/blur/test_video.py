"""Frames from a video, by its own time stamps."""

import re
import struct
import threading
from datetime import UTC, datetime

import av
import numpy as np
import pytest

from blur.images import UnreadableImage
from blur.video import video_frames
from tests.support.footage import video
from tests.support.images import write
from tests.support.videos import write_video


def numbers(path, every=1):
    return [frame.number for frame in video_frames(path, every)]


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv", ".ts", ".h264"])
@pytest.mark.parametrize(
    ("rate", "every", "wanted"),
    [
        (10, 1, range(0, 61, 10)),
        (30000 / 1001, 1, [0, 30, 60]),
        (10, 0.3, range(0, 61, 3)),
        (10, 0, range(61)),
    ],
)
def test_a_video_gives_the_first_frame_of_each_stretch(tmp_path, suffix, rate, every, wanted):
    frames = list(video_frames(write_video(tmp_path / f"a{suffix}", 61, rate), every))
    assert [f.number for f in frames] == list(wanted)
    assert [f.seconds for f in frames] == pytest.approx([n / rate for n in wanted], abs=0.002)
    assert [f.pixels.mean() for f in frames] == pytest.approx([4 * n for n in wanted], abs=3.9)


@pytest.mark.parametrize("every", [0.4, 1.1, 3.3])
@pytest.mark.parametrize("options", ["bframes=0", "bframes=5:b-adapt=0", "open-gop=1:b-adapt=0"])
def test_skipping_frames_changes_no_pixel(tmp_path, options, every):
    codec = {"x264-params": f"keyint=12:scenecut=0:{options}"}
    path = write_video(tmp_path / "a.mp4", video(0, 150), **codec)
    with av.open(path) as container:
        whole = [frame.to_ndarray(format="bgr24") for frame in container.decode()]
    frames = list(video_frames(path, every))
    assert len(frames) == int(14.9 / every) + 1
    assert all(np.array_equal(frame.pixels, whole[frame.number]) for frame in frames)


def test_later_frames_alone_are_decoded_as_the_first_packet_says(tmp_path):
    """FFmpeg allows for the faults of old encoders, whose name only the first packet has."""
    path = write_video(tmp_path / "a.mp4", video(0, 60), qp="0", g="12")
    write(path, re.sub(rb"x264 - core \d{3}", b"x264 - core 142", path.read_bytes()))
    with av.open(path) as container:
        whole = [frame.to_ndarray(format="bgr24") for frame in container.decode()]
    frames = list(video_frames(path, 1, lambda number: number > 20))
    assert [frame.number for frame in frames] == [30, 40, 50]
    assert all(np.array_equal(frame.pixels, whole[frame.number]) for frame in frames)


def test_frames_keep_their_numbers_where_the_stamps_follow_the_stored_order(tmp_path):
    codec = {"x264-params": "bframes=3:b-adapt=0"}
    whole = write_video(tmp_path / "a.mp4", 60, **codec)
    with av.open(whole) as source, av.open(tmp_path / "copied.mp4", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.stream, packet.pts, packet.dts = stream, *[number * packet.duration] * 2
            copy.mux(packet)
    frames = list(video_frames(tmp_path / "copied.mp4", 1))
    assert len(frames) == 6
    assert [f.pixels.mean() for f in frames] == pytest.approx([4 * f.number for f in frames], abs=3)


def test_a_reader_that_stops_early_leaves_no_thread(tmp_path):
    before = set(threading.enumerate())
    frames = video_frames(write_video(tmp_path / "a.mp4", 600, g="12"), 1)
    assert next(frames).number == 0 and (started := set(threading.enumerate()) - before)
    frames.close()
    assert not any(thread.is_alive() for thread in started)


def test_a_variable_rate_goes_by_the_stamps(tmp_path):
    path = write_video(tmp_path / "a.mp4", 8, stamps=[0, 1, 2, 3, 25, 26, 31, 70])
    found = [(frame.number, frame.seconds) for frame in video_frames(path, 1)]
    assert found == [(0, 0), (4, 2.5), (6, 3.1), (7, 7)]


def test_a_phones_video_is_turned_upright(tmp_path):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    data = write_video(tmp_path / "a.mp4", [pixels] * 3).read_bytes()
    one, last = 1 << 16, 1 << 30
    level, clockwise = (one, 0, 0, 0, one), (0, one, 0, -one, 0)
    old, new = (struct.pack(">9i", *matrix, 0, 0, 0, last) for matrix in (level, clockwise))
    (frame,) = video_frames(write(tmp_path / "b.mp4", new.join(data.rsplit(old, 1))), 1)
    assert frame.pixels.shape[:2] == (64, 48) and frame.pixels[:12, -12:].min() > 200


def test_joined_recordings_run_on(tmp_path):
    part = write_video(tmp_path / "a.ts", 50).read_bytes()
    assert numbers(write(tmp_path / "joined.ts", part * 3)) == list(range(0, 150, 10))


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
def test_a_file_that_is_cut_off_gives_what_it_has_and_says_so(tmp_path, suffix):
    whole = write_video(tmp_path / f"a{suffix}", video(0, 100), g="10").read_bytes()
    frames = video_frames(write(tmp_path / f"cut{suffix}", whole[: len(whole) * 92 // 100]), 1)
    assert [next(frames).number for _ in range(8)] == list(range(0, 80, 10))
    with pytest.raises(UnreadableImage, match=r"of its 10\.0 s"):
        list(frames)


def test_a_bare_stream_with_no_rate_is_not_guessed_at(tmp_path):
    path = write_video(tmp_path / "a.mjpeg", 5)
    assert [(f.number, f.seconds) for f in video_frames(path, 0)] == [(n, None) for n in range(5)]
    with pytest.raises(UnreadableImage, match="frame rate"):
        numbers(path)


def test_a_playlist_opens_no_other_file(tmp_path):
    write_video(tmp_path / "private.mp4", 5)
    with pytest.raises(UnreadableImage):
        numbers(write(tmp_path / "a.mp4", "ffconcat version 1.0\nfile private.mp4\n"))


@pytest.mark.parametrize(
    ("name", "created", "second"),
    [
        ("a", "2026-12-30T07:00:00Z", datetime(2026, 12, 30, 7, 0, 1, tzinfo=UTC)),
        ("VID_20261230_080000", "2026-12-30T07:00:00Z", datetime(2026, 12, 30, 8, 0, 1)),
        ("a", "2000-01-01T00:00:05Z", None),
    ],
)
def test_the_time_of_day_comes_from_the_name_or_a_clock_that_was_set(
    tmp_path, name, created, second
):
    path = write_video(tmp_path / f"{name}.mp4", 15, tags={"creation_time": created})
    assert list(video_frames(path, 1))[1].time == second


@pytest.mark.parametrize(
    ("file", "count"),
    [
        ("video-clock-restarts/joined.ts", 10),
        ("video-longer-sound-called-cut-off/lunch.mkv", 5),
        ("video-trimmed-called-cut-off/trimmed.mp4", 4),
        ("video-one-bad-frame/IMAG0001.AVI", 5),
        ("video-raw-stream-rate/raw10.h264", 5),
        ("video-suffix-passed-over/GS010001.360", 5),
        ("video-suffix-passed-over/VID_001.insv", 5),
    ],
)
def test_videos_as_cameras_and_editors_leave_them(real_data, file, count):
    assert len(numbers(real_data / "cases" / file)) == count
