#!/usr/bin/env bash
# Start the cluster, and leave its head to run one sweep, save it in the bucket and shut all down.
# Usage, from the project's folder: deploy/sweep-on-aws.sh [FLAG of `blursweep run` ...]
set -euo pipefail
config=${CLUSTER:-cluster.yaml}

# It ends with status 3 after --help or --dry-run, which start nothing.
python "$(dirname "$0")/preflight.py" "$config" "$@" || exit $(($? == 3 ? 0 : 2))
flags=$(python -c 'import shlex, sys; print(shlex.join(sys.argv[1:]))' "$@")

shut_down() {
    trap '' INT TERM HUP
    set +e
    log=$(mktemp) # the terminal may be gone
    echo "Ending the cluster. See $log."
    ray down --yes "$config" > "$log" 2>&1 || echo "That failed. Run: ray down $config"
}
# Until the head has its orders, nothing else would stop it from billing.
trap '' PIPE # bash itself reports a child's end, to a terminal that may be gone
trap shut_down EXIT
trap 'exit 1' INT TERM HUP
ray up --yes --disable-usage-stats "$config"
ray exec --tmux --disable-usage-stats "$config" "bash ~/blursweep-code/deploy/sweep-and-stop.sh $flags"
trap - EXIT
echo "The sweep runs on the head, and this machine may be turned off. To watch: ray attach --tmux $config"
