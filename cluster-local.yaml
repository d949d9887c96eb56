# A lab's own machines, reached over ssh. docs/cluster.md walks through it.
# Run `ray up cluster-local.yaml` from this folder. It stops any other Ray on those machines.

# ---- Edit this part. -----------------------------------------------------------------------------
provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]
auth:
  ssh_user: YOUR-USER
  ssh_private_key: ~/.ssh/id_blursweep # copied to the head, so make one for this alone
setup_commands:
  # A Python of the same version, down to the patch, on every machine.
  - sh ~/blursweep-code/deploy/install.sh python3
  # The dataset need only be on the head. Every machine must see the storage (NFS, or s3://).
  - >-
    sh ~/blursweep-code/deploy/profile.sh RAY_ADDRESS=auto
    SWEEP_DATA=/data/frames SWEEP_STORAGE=/shared/blursweep
# --------------------------------------------------------------------------------------------------

cluster_name: blursweep
auth_mode: token

file_mounts:
  ~/blursweep-code/blur: blur
  ~/blursweep-code/blursweep: blursweep
  ~/blursweep-code/detector: detector
  ~/blursweep-code/sweep: sweep
  ~/blursweep-code/deploy: deploy
  ~/blursweep-code/pyproject.toml: pyproject.toml
  ~/blursweep-code/constraints.txt: constraints.txt
  ~/blursweep-code/README.md: README.md
rsync_exclude: ["**/__pycache__"]

# Every list is written out: one that is left out would inherit Ray's, which installs a nightly.
initialization_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
  - ray stop
  # Ray's newer autoscaler never starts this provider's workers.
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=off: ray start --head --port=6379
    --disable-usage-stats --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
