#!/usr/bin/env bash
# On an AWS head: run a sweep, and however it ends, keep its log and end the whole cluster.
set -u
log=~/sweep-$(date -u +%Y%m%dT%H%M%SZ).log
sweep=

shut_down() {
    trap '' INT TERM HUP
    exec >> "$log" 2>&1 # the terminal may be gone
    if kill "$sweep" 2> /dev/null; then timeout -s KILL 120 tail --pid="$sweep" -f /dev/null; fi
    timeout -s KILL 120 aws s3 cp --only-show-errors "$log" "${SWEEP_STORAGE-}/"
    # The autoscaler goes first, or it could launch a worker afterwards. One that is missed ends itself.
    timeout -s KILL 120 ray stop
    timeout -s KILL 600 ray down --yes --workers-only ~/ray_bootstrap_config.yaml
    sudo shutdown -h now
}
trap '' PIPE # bash itself reports a child's end, to a terminal that may be gone
trap shut_down EXIT
trap exit INT TERM HUP

exec 3> >(trap '' INT TERM HUP; tee -ap "$log")
blursweep run "$@" >&3 2>&1 &
sweep=$!
wait "$sweep"
