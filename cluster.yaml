# A GPU head and up to four spot GPU workers on AWS. docs/cluster.md walks through it.
# From this folder, run `deploy/sweep-on-aws.sh`, or `ray up cluster.yaml` to keep it up.

# ---- Edit the bucket, the region and the image. --------------------------------------------------
head_setup_commands:
  - >-
    echo 'export SWEEP_STORAGE=s3://YOUR-BUCKET/runs SWEEP_DATA_SOURCE=s3://YOUR-BUCKET/dataset'
    > ~/.blursweep-storage
provider:
  region: us-east-1
  # "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)" in that region. One image also
  # gives every node the same Python, which Ray requires down to the patch.
  image: &image ami-YOUR-IMAGE
  # The head ends itself so many minutes after it starts, and the workers then follow.
  longest_life: &longest_life |
    #!/bin/sh
    shutdown -h +1440
  dollars_an_hour: {g5.2xlarge: 1.212} # on demand in that region, for the script's estimate
# --------------------------------------------------------------------------------------------------
  type: aws
  # Terminate instead of stopping, so that no disk is still billed after `ray down`.
  cache_stopped_nodes: false

cluster_name: blursweep
max_workers: 4
upscaling_speed: 4.0
idle_timeout_minutes: 5
auth:
  ssh_user: ubuntu
auth_mode: token

head_node_type: head
available_node_types:
  head:
    max_workers: 0
    resources: {} # Ray fills them in from the instance type
    node_config:
      InstanceType: &instance g5.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: blursweep-head} # from deploy/aws-roles.yaml
      InstanceInitiatedShutdownBehavior: terminate
      UserData: *longest_life
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  spot:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: *instance
      ImageId: *image
      IamInstanceProfile: {Name: blursweep-worker}
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
      InstanceInitiatedShutdownBehavior: terminate
      # A worker ends itself ten minutes after its Ray has gone, or if it has none after forty.
      # This runs at boot, since a head that is lost could not set it up.
      UserData: |
        #!/bin/sh
        watchdog=$(mktemp)
        cat > "$watchdog" <<'END'
        minutes=40
        while [ $minutes -gt 0 ]; do
          sleep 60
          if pgrep -x raylet > /dev/null; then minutes=10; else minutes=$((minutes - 1)); fi
        done
        shutdown -h now
        END
        systemd-run sh "$watchdog"

# The code only. The head gets the dataset from the bucket, and workers get it from the head.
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
setup_commands:
  # A job at boot may hold the package lists, and `update` does not wait for it.
  - timeout 600 sh -c 'until sudo apt-get -qq update; do sleep 10; done'
  - sudo apt-get -qq -o DPkg::Lock::Timeout=600 install -y python3-venv python3-dev gcc tmux
  - sh ~/blursweep-code/deploy/install.sh python3 boto3
  - sh ~/blursweep-code/deploy/profile.sh RAY_ADDRESS=auto SWEEP_DATA=$HOME/dataset
worker_setup_commands: []
head_start_ray_commands:
  # Here, since a second `ray up` skips the set-up commands, and labels may have been corrected.
  - aws s3 sync --delete --exact-timestamps --only-show-errors "$SWEEP_DATA_SOURCE" ~/dataset
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL=off: ray start --head --port=6379
    --disable-usage-stats --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
