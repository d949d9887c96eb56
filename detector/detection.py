"""One thing that a model found. Imports no torch."""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict


class CocoResult(TypedDict):
    image_id: int
    category_id: int
    bbox: list[float]
    score: float


class Detection(NamedTuple):
    name: str
    score: float
    bbox: tuple[float, float, float, float]
    """Left, top, width and height, in pixels of the upright image."""

    def as_coco(self, image_id: int, category_ids: Mapping[str, int]) -> CocoResult:
        category = category_ids[self.name]
        return CocoResult(
            image_id=image_id, category_id=category, bbox=[*self.bbox], score=self.score
        )
