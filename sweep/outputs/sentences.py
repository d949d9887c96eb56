"""The verdict in words."""

from typing import Any

from sweep.choice.verdict import Verdict
from sweep.plan.grid import SHARES
from sweep.plan.recipes import Varied

_WHY_UNTESTED = {
    "unfiltered": "no threshold in the grid keeps every image, so add 0 to --grid",
    "filtering": f"no threshold in the grid drops an image, so try --grid {SHARES}",
    "finished": "every filtering threshold was stopped early, so run again without --early-stop",
    "validation": "one validation image cannot show how much of that is chance",
    "seeds": "one seed cannot tell that from chance",
}


def verdict_sentence(verdict: Verdict, setting: str) -> str:
    against = f"{verdict.gain or 0:+.2f} AP against the unfiltered set"
    if verdict.lacks:
        seen = "" if verdict.gain is None else f"BT={verdict.bt} scored {against}, but "
        reason = _WHY_UNTESTED[verdict.lacks]
        return f"Whether filtering helps is untested ({setting}): {seen}{reason}."
    finding = "has no clear effect" if verdict.finding == "no_clear_effect" else verdict.finding
    return (
        f"The best filtering threshold, BT={verdict.bt}, {finding}: "
        f"{against}{with_interval(verdict.interval)} ({setting})."
    )


def setting(preset: str, recipe: dict[str, Any], varied: Varied, synthetic: bool) -> str:
    words = [f"{preset} preset at {recipe['image_size']} px"]
    words += [f"{name}={value}" for name, value in varied.items()]
    return ", ".join([*words, "synthetic data"] if synthetic else words)


def with_interval(interval: tuple[float, float] | None) -> str:
    return f", with a 95% interval of {interval[0]:+.2f} to {interval[1]:+.2f}" if interval else ""
