"""Which frames a model has trained on, also where they were re-encoded, resized or mirrored."""

import base64
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from detector.data.dataset import Dataset, Frame

_DIGITS, _SIDE = 12, 8
# Of a signature's pixel, in grey levels. Distances are between signatures of unit length.
_MOST_RESIDUAL, _LEAST_CONTRAST, _FARTHEST = 2.5, 2, 0.25
# A view that so many training frames share is a fixed camera's, and not one picture's.
_FIXED_CAMERA = 4
# The header of a .safetensors file may have 100 MB.
_MOST_SIGNATURES = 500_000


def short_digest(digest: str) -> str:
    return digest[:_DIGITS]


def marks_of(frames: Sequence[Frame]) -> set[str]:
    """What a model records of its training frames: a digest of each, and 64 grey levels."""
    has_room = len(frames) <= _MOST_SIGNATURES
    marks = {short_digest(frame.original) for frame in frames if frame.original}
    for frame in frames:
        signature = base64.b64encode(frame.signature if has_room else b"").decode()
        marks.add(f"{short_digest(frame.digest)}:{signature}")
    return marks


def held_out_digests(dataset: Dataset) -> dict[str, str]:
    return {
        split: " ".join(short_digest(d) for f in frames for d in (f.digest, f.original) if d)
        for split, frames in dataset.splits.items()
        if split != "train"
    }


def seen_among(frames: Sequence[Frame], marks: Iterable[str]) -> list[Frame]:
    from scipy.spatial import KDTree

    parts = [mark.partition(":") for mark in marks]
    digests = {digest for digest, _, _ in parts}
    is_seen = np.array([short_digest(frame.digest) in digests for frame in frames], bool)
    trained = _centred(base64.b64decode(text) for _, _, text in sorted(parts) if text)
    trained = np.unique(trained[trained.std(axis=1) >= _LEAST_CONTRAST], axis=0)
    queries = _centred(frame.signature or bytes(_SIDE**2) for frame in frames)
    rows = np.flatnonzero(queries.std(axis=1) >= _LEAST_CONTRAST)
    if len(trained) and len(rows):
        # A k-d tree is quick only in few dimensions, so it proposes, and whole signatures decide.
        axes = np.linalg.eigh(_unit(trained).T @ _unit(trained))[1][:, -12:]
        tree = KDTree(_unit(trained) @ axes)
        mirrored = queries[rows].reshape(-1, _SIDE, _SIDE)[:, :, ::-1].reshape(len(rows), -1)
        for wanted in (queries[rows], mirrored):
            _, near = tree.query(
                _unit(wanted) @ axes, _FIXED_CAMERA, distance_upper_bound=_FARTHEST
            )
            others = trained[near.clip(max=len(trained) - 1)]
            gains = np.linalg.norm(wanted, axis=1)[:, None] / np.linalg.norm(others, axis=2)
            residuals = abs(others * gains[..., None] - wanted[:, None]).max(axis=2)
            alike = ((residuals <= _MOST_RESIDUAL) & (near < len(trained))).sum(axis=1)
            is_seen[rows] |= (alike > 0) & (alike < _FIXED_CAMERA)
    return [frame for frame, seen in zip(frames, is_seen, strict=True) if seen]


def _centred(signatures: Iterable[bytes]) -> NDArray[np.float32]:
    grey = np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, _SIDE**2).astype(np.float32)
    return grey - grey.mean(axis=1, keepdims=True)


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
