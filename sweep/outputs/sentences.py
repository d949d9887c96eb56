"""The verdict in words."""

from sweep.choice.advice import WHY_UNTESTED
from sweep.choice.verdict import Verdict


def verdict_sentence(verdict: Verdict, setting: str) -> str:
    against = f"{verdict.gain or 0:+.2f} AP against the unfiltered set"
    label = verdict.leader.label if verdict.leader else ""
    is_remedy = verdict.leader and verdict.leader.is_remedy
    if verdict.lacks:
        seen = "" if verdict.gain is None else f"{label} scored {against}, but "
        reason = WHY_UNTESTED[verdict.lacks]
        what = "a remedy" if is_remedy else "filtering"
        return f"Whether {what} helps is untested ({setting}): {seen}{reason}."
    finding = "has no clear effect" if verdict.finding == "no_clear_effect" else verdict.finding
    return (
        f"The best {'candidate' if is_remedy else 'filtering threshold'}, {label}, {finding}: "
        f"{against}{with_interval(verdict.interval)} ({setting})."
    )


def with_interval(interval: tuple[float, float] | None) -> str:
    return f", with a 95% interval of {interval[0]:+.2f} to {interval[1]:+.2f}" if interval else ""
