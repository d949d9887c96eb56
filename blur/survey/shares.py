"""When a frame counts as blurry or as dark, and what their shares mean."""

from dataclasses import dataclass

from blur.support.console import counted

# docs/survey.md says how these were chosen.
BLURRY_BELOW, DARK_BELOW = 30, 30
# A frame this dark, as behind a covered lens, has no edges to be blurred.
_BLACK_BELOW = 10
WORTH_A_SWEEP = 0.05


def is_blurry(motion: float, brightness: float) -> bool:
    return motion < BLURRY_BELOW and brightness >= _BLACK_BELOW


@dataclass
class Tally:
    frames: int = 0
    blurry_frames: int = 0
    dark_frames: int = 0

    def add(self, motion: float, brightness: float) -> None:
        self.frames += 1
        self.blurry_frames += is_blurry(motion, brightness)
        self.dark_frames += brightness < DARK_BELOW

    @property
    def blurry(self) -> float:
        return self.blurry_frames / self.frames

    @property
    def dark(self) -> float:
        return self.dark_frames / self.frames

    def sentence(self, noun: str = "frame") -> str:
        if self.blurry >= WORTH_A_SWEEP:
            meaning = "a sweep is worth running"
        elif self.dark >= WORTH_A_SWEEP:
            meaning = "a sweep is worth running only with --measure brightness"
        else:
            meaning = "a sweep of blur thresholds has next to nothing to drop, and is not worth it"
        return (
            f"Of {counted(self.frames, noun)}, {percent(self.blurry)} are blurry and "
            f"{percent(self.dark)} are dark, so {meaning}."
        )


def percent(share: float) -> str:
    """With a decimal where a small share would otherwise read as none, or as the limit."""
    return f"{share:.{1 if 0 < share < 0.1 else 0}%}" if not 0 < share < 0.0005 else "under 0.1%"
