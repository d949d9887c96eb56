"""The paper's rule, and the arms that go on from a screening."""

from collections.abc import Sequence

from sweep.plan import Identity
from sweep.trials.results import Cell


def choose_winner(cells: Sequence[Cell]) -> Cell:
    """The highest mean validation AP. A tie goes to the baseline, and then to the lower BT.

    Controls do not compete, and nor do arms that got no further than the screening.
    """
    finished = (cell for cell in cells if cell.aps and cell.first.role != "control")
    return max(
        finished, key=lambda c: (len(c.aps), c.mean, c.first.role == "baseline", -c.first.bt)
    )


def finalists(cells: Sequence[Cell]) -> list[Identity]:
    """The baseline and the leading candidate of the winning recipe, and that one's control."""
    recipe = choose_winner(cells).first.varied
    finished = [cell for cell in cells if cell.aps and cell.first.varied == recipe]
    baselines = [cell for cell in finished if cell.first.role == "baseline"]
    candidates = [cell for cell in finished if cell.first.role == "candidate"]
    if not baselines or not candidates:
        return []
    leader = choose_winner(candidates)
    controls = (cell for cell in finished if cell.is_control_of(leader))
    return [cell.first.identity for cell in (baselines[0], leader, *controls)]
