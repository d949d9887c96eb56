#!/usr/bin/env bash
# On an AWS head: run a sweep, and however it ends, keep its log and end the whole cluster.
set -u
log=~/sweep-$(date -u +%Y%m%dT%H%M%SZ).log
trap : INT # Ctrl-C ends the sweep, and what follows still runs
blursweep run "$@" 2>&1 | tee -i "$log"
aws s3 cp --only-show-errors "$log" "$SWEEP_STORAGE/"

# If this fails, the autoscaler gets time to end the idle workers. Without a head, nothing would.
ray down --yes --workers-only ~/ray_bootstrap_config.yaml || sleep 900
sudo shutdown -h now
