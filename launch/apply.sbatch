#!/usr/bin/env bash
# Apply a model under Slurm. The arguments are those of `denoise-jax denoise`. Every node must see INPUT and OUTPUT.
# A job that is stopped or preempted goes on with the missing results when it is submitted or requeued again.
#
#   sbatch --nodes=4 --gpus-per-node=4 --ntasks-per-node=4 launch/apply.sbatch INPUT OUTPUT --model=RUN
#
#SBATCH --job-name=denoise-jax
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Slurm 23.02.3 leaves SLURM_NTASKS unset under --ntasks-per-node.
tasks=${SLURM_NTASKS:-$((${SLURM_JOB_NUM_NODES:-1} * ${SLURM_NTASKS_PER_NODE:-1}))}
arguments=("$@")
if ((tasks > 1)); then
    arguments+=(--distributed)
fi
srun --ntasks="$tasks" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" denoise-jax denoise "${arguments[@]}"
