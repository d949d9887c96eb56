#!/usr/bin/env bash
# Build a launcher, a head and a worker, each with its own network, processes and /tmp, then run a
# command on the launcher. Run it inside `unshare --net --pid --fork --kill-child --mount-proc --uts`,
# so that it reaches no other machine and nothing outlives it.
# Usage: nodes.sh FOLDER PROJECT COMMAND...
set -euo pipefail
folder=$1 project=$2
shift 2

# Of the real /tmp, keep only the project, if it lies there.
own_disk() {
    mount -t tmpfs tmpfs /tmp
    mkdir -p /tmp/home "$project"
    mount --bind /run/project "$project"
}

if [ "${1-}" = --node ]; then
    hostname "$2"
    own_disk
    if [ "$2" = head ]; then cp -r /run/test/dataset /tmp/dataset; fi
    echo '. ~/.bashrc' > /tmp/home/.profile
    cd /tmp/home
    # This shell is the node's first process: killing it takes the whole node down.
    /usr/sbin/sshd -D -f /dev/null -o "ListenAddress=$3" -o HostKey=/run/test/host_key \
        -o AuthorizedKeysFile=/run/test/key.pub -o StrictModes=no -o UsePAM=no \
        -o PasswordAuthentication=no -o PidFile=none
    exit
fi

mount -t tmpfs tmpfs /run
mkdir /run/sshd /run/test /run/project
mount --bind "$folder" /run/test
mount --bind "$project" /run/project
sed 's#^\(root:[^:]*:0:0:[^:]*:\)[^:]*:.*#\1/tmp/home:/bin/bash#' /etc/passwd > /run/passwd
mount --bind /run/passwd /etc/passwd
printf '127.0.0.1 localhost\n10.88.0.2 head\n10.88.0.3 worker\n' > /run/hosts
mount --bind /run/hosts /etc/hosts
ip link set lo up
ip link add switch type bridge
ip address add 10.88.0.1/24 dev switch
ip link set switch up

for node in head=10.88.0.2 worker=10.88.0.3; do
    name=${node%=*} address=${node#*=}
    ip netns add "$name"
    ip link add "to-$name" type veth peer name eth0 netns "$name"
    ip link set "to-$name" master switch up
    ip -n "$name" address add "$address/24" dev eth0
    ip -n "$name" link set eth0 up
    ip -n "$name" link set lo up
    ip netns exec "$name" unshare --pid --fork --kill-child --mount-proc --uts \
        bash /run/project/tests/cluster/nodes.sh "$folder" "$project" --node "$name" "$address" &
    echo $! > "/run/$name.pid"
done

own_disk
cd "$project"
HOME=/tmp/home exec "$@"
