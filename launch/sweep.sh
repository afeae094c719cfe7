#!/usr/bin/env bash
# Submit a Slurm array with one run for each line of OVERRIDES, such as "--config.seed=1 --config.effort=0.5".
# Values there cannot hold spaces. Line N trains in FOLDER/N.
#
#   launch/sweep.sh OVERRIDES FOLDER [SBATCH OPTIONS] -- [ARGUMENTS OF denoise-jax train]
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 OVERRIDES FOLDER [SBATCH OPTIONS] -- [ARGUMENTS OF denoise-jax train]" >&2
    exit 2
fi
overrides=$1 folder=$2
shift 2
options=()
while (($#)) && [[ $1 != -- ]]; do
    options+=("$1")
    shift
done
shift || true

lines=$(tr -d '\r' <"$overrides" | grep -Ev '^[[:space:]]*(#|$)') || {
    echo "$overrides holds no overrides." >&2
    exit 2
}
# Jobs read a copy, so that editing OVERRIDES does not change those still waiting.
mkdir -p "$folder"
if [[ -e $folder/overrides.txt && $(<"$folder/overrides.txt") != "$lines" ]]; then
    echo "$folder holds another sweep. Choose a new FOLDER." >&2
    exit 2
fi
printf '%s\n' "$lines" >"$folder/overrides.txt"

SWEEP_FOLDER=$(cd "$folder" && pwd)
export SWEEP_FOLDER
count=$(grep -c '' "$folder/overrides.txt")
sbatch --array="1-$count" ${options[@]+"${options[@]}"} "$(dirname "$0")/train.sbatch" "$@"
