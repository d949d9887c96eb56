"""`python -m sweep.run --grid 0:20:5`"""

import json
import sys
from collections.abc import Sequence

from blur.support.command import run_command
from sweep.options import Sweep


def _run(sweep: Sweep) -> int:
    from sweep.pipeline import TrialsFailed, run_sweep

    try:
        result = run_sweep(sweep).result
    except TrialsFailed as failure:
        if sweep.json:
            print(json.dumps(failure.result, indent=2))
        raise
    if sweep.json:
        print(json.dumps(result, indent=2))
    return 0


def main(argv: Sequence[str] | None = None, prog: str = "python -m sweep.run") -> int:
    return run_command(Sweep, _run, argv, prog)


if __name__ == "__main__":
    sys.exit(main())
