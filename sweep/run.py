"""`python -m sweep.run --grid 0:20:5`"""

import json

from blur.support.command import Command
from sweep.options import Sweep


def _run(sweep: Sweep) -> None:
    from sweep.pipeline import TrialsFailed, run_sweep

    try:
        result = run_sweep(sweep).result
    except TrialsFailed as failure:
        if sweep.json:
            print(json.dumps(failure.result, indent=2))
        raise
    if sweep.json:
        print(json.dumps(result, indent=2))


main = Command(Sweep, _run, "python -m sweep.run")
if __name__ == "__main__":
    raise SystemExit(main())
