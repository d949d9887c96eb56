"""One thing that a model found. Imports no torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Detection(NamedTuple):
    name: str
    score: float
    bbox: tuple[float, float, float, float]
    """Left, top, width and height, in pixels of the upright image."""

    def as_coco(self, image_id: int, category_ids: Mapping[str, int]) -> dict[str, Any]:
        ids = {"image_id": image_id, "category_id": category_ids[self.name]}
        return ids | {"bbox": list(self.bbox), "score": self.score}
