"""`blursweep VERB ...`: every command under one name."""

import argparse
import sys
from importlib import import_module

from blur import __version__

_VERBS = {
    "survey": ("blur.survey.__main__", "say what share of some frames or videos is blurry or dark"),
    "run": ("sweep.run", "find out whether dropping blurry frames helps"),
    "check": ("detector.check", "show what is read from a dataset, and what is wrong with it"),
    "score": ("blur.score", "print each image's blur score"),
    "predict": ("detector.predict", "detect in new frames and videos with a run's model"),
    "evaluate": ("detector.evaluate", "score a run's model on any labelled set"),
    "export": ("sweep.export", "write the dataset as the advice filters it"),
    "report": ("sweep.report.__main__", "write a run's report again"),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        "blursweep",
        description="Measure which blur threshold trains the best detector on your frames.",
        epilog="`blursweep VERB --help` lists a verb's flags.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for verb, (_, summary) in _VERBS.items():
        verbs.add_parser(verb, help=summary)
    verb = parser.parse_args(sys.argv[1:2]).verb
    return int(import_module(_VERBS[verb][0]).main(sys.argv[2:], prog=f"blursweep {verb}"))


if __name__ == "__main__":
    sys.exit(main())
