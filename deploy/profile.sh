#!/bin/sh
# Put the installation on a node's PATH, and set variables. Usage: profile.sh [NAME=VALUE ...]
set -eu
code=$(cd "$(dirname "$0")/.." && pwd)
{
    echo "export PATH='$code/.venv/bin':\$PATH"
    echo "export RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true"
    for setting in "$@"; do echo "export '$setting'"; done
    echo "if [ -f ~/.blursweep-storage ]; then . ~/.blursweep-storage; fi"
} > ~/.blursweep-profile
grep -qsF .blursweep-profile ~/.bashrc || printf '\n. ~/.blursweep-profile\n' >> ~/.bashrc
