#!/usr/bin/env bash
# Install on, or train on, every worker of an existing Cloud TPU VM. Paths are the workers' own.
#
#   launch/tpu_vm.sh NAME ZONE install URL       git+https://... or file:///...whl
#   launch/tpu_vm.sh NAME ZONE train [ARGUMENTS OF denoise-jax train]
set -euo pipefail

if (($# < 4)) || [[ $3 != install && $3 != train ]]; then
    echo "usage: $0 NAME ZONE install URL | NAME ZONE train ARGUMENTS" >&2
    exit 2
fi
name=$1 zone=$2 action=$3
shift 3

environment=.denoise-jax # In the worker's home folder, where ssh starts.
if [[ $action == install ]]; then
    command="python3 -m venv $environment && $environment/bin/pip install 'jax[tpu]' $(printf '%q' "denoise-jax[tfdata] @ $1")"
else
    command="$environment/bin/denoise-jax train --distributed$(printf ' %q' "$@")"
fi
gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$command"
