"""The paper's rule, the arms that go on from a screening, and the model that is saved."""

from collections.abc import Sequence

from sweep.choice.verdict import Verdict
from sweep.plan import Identity
from sweep.trials.results import Cell, TrialResult, cells_of


def choose_winner(cells: Sequence[Cell]) -> Cell:
    """The highest mean validation AP. A tie goes to the baseline, and then to the lower BT.

    Controls do not compete, and nor do arms that got no further than the screening.
    """
    finished = (cell for cell in cells if cell.aps and cell.first.role != "control")
    return max(
        finished, key=lambda c: (bool(c.fresh), c.mean, c.first.role == "baseline", -c.first.bt)
    )


def winning_cells(trials: Sequence[TrialResult]) -> list[Cell]:
    """Those of the recipe that won the first round, or before there is one, of the first."""
    screened = cells_of(trial for trial in trials if not trial.fresh)
    has_winner = any(cell.aps and cell.first.role != "control" for cell in screened)
    recipe = choose_winner(screened).first.varied if has_winner else trials[0].varied
    return cells_of(trial for trial in trials if trial.varied == recipe)


def finalists(trials: Sequence[TrialResult]) -> list[Identity]:
    """The baseline and the leading candidate of the winning recipe, and that one's control."""
    cells = winning_cells([trial for trial in trials if not trial.fresh])
    finished = [cell for cell in cells if cell.aps]
    baselines = [cell for cell in finished if cell.first.role == "baseline"]
    candidates = [cell for cell in finished if cell.first.role == "candidate"]
    if not baselines or not candidates:
        return []
    leader = choose_winner(candidates)
    controls = (cell for cell in finished if cell.is_control_of(leader))
    return [cell.first.identity for cell in (baselines[0], leader, *controls)]


def choose_saved(trials: Sequence[TrialResult], verdict: Verdict) -> Cell:
    """The arm that a tested verdict advises, and otherwise the winner."""
    cells = cells_of(trials)
    if verdict.lacks:
        return choose_winner(cells)
    baseline, leader, *_ = finalists(trials)
    advised = leader if verdict.finding == "helps" else baseline
    return next(cell for cell in cells if cell.first.identity == advised)
