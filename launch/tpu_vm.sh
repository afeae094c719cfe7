#!/usr/bin/env bash
# Install on, or train on, every worker of an existing Cloud TPU VM. Paths are the workers' own, or gs://.
#
#   launch/tpu_vm.sh NAME ZONE install URL       git+https://... or file:///...whl
#   launch/tpu_vm.sh NAME ZONE train [ARGUMENTS OF denoise-jax train]     starts it, and returns
#   launch/tpu_vm.sh NAME ZONE log|stop          shows the end of each worker's log; saves and stops
set -euo pipefail

environment=.denoise-jax # In the worker's home folder, where ssh starts.
log=$environment/train.log
name=${1:-} zone=${2:-}

case ${3:-}:$# in
install:4)
    # The stock image has Python 3.10, and uv brings a later one.
    command="python3 -m pip install --user uv && python3 -m uv venv --allow-existing --python 3.14 $environment"
    command+=" && python3 -m uv pip install --python $environment --reinstall-package denoise-jax 'jax[tpu]'"
    command+=" $(printf '%q' "denoise-jax[tfdata] @ $4")"
    ;;
train:[4-9] | train:[1-9][0-9]*)
    # Detached, so that it outlives ssh. gcloud repeats a command whose connection broke: the lock keeps that one out.
    job="echo \$\$ >$environment/pid && exec $environment/bin/denoise-jax train --distributed$(printf ' %q' "${@:4}")"
    command="setsid --fork flock --nonblock $environment/lock bash -c $(printf '%q' "$job") </dev/null >>$log 2>&1"
    ;;
log:3) command="tail -c 2000 $log" ;;
stop:3) command="flock --nonblock $environment/lock true || kill -TERM \$(cat $environment/pid)" ;;
*)
    echo "usage: $0 NAME ZONE install URL | train ARGUMENTS | log | stop" >&2
    exit 2
    ;;
esac
gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$command"
