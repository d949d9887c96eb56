#!/usr/bin/env bash
# Start the cluster, and leave its head to run one sweep, save it in the bucket and shut all down.
# Usage, from the project's folder: deploy/sweep-on-aws.sh [FLAG of `blursweep run` ...]
set -euo pipefail
config=${CLUSTER:-cluster.yaml}

# Until the head has its orders, nothing else would stop it from billing.
trap 'ray down --yes "$config"' ERR INT TERM
ray up --yes --disable-usage-stats "$config"
flags=$(python -c 'import shlex, sys; print(shlex.join(sys.argv[1:]))' "$@")
ray exec --tmux --disable-usage-stats "$config" "bash ~/blursweep-code/deploy/sweep-and-stop.sh $flags"
trap - ERR INT TERM
echo "The sweep runs on the head, and this machine may be turned off. To watch: ray attach --tmux $config"
