#!/usr/bin/env bash
# Train under Slurm, and go back into the queue when stopped. The arguments are those of `denoise-jax train`.
#
# One node, all its GPUs in one process:
#   sbatch --gpus-per-node=4 launch/train.sbatch --config=msfn_paper --workdir=RUN ...
# Several nodes, one process for each GPU:
#   sbatch --nodes=2 --gpus-per-node=4 --ntasks-per-node=4 launch/train.sbatch --config=msfn_paper --workdir=RUN ...
#
#SBATCH --job-name=denoise-jax
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@180
set -euo pipefail

readonly SAVED_AFTER_SIGTERM=143
arguments=("$@")

if [[ -n ${SWEEP_FOLDER:-} ]]; then # Set by sweep.sh.
    read -ra overrides <<<"$(sed -n "${SLURM_ARRAY_TASK_ID}p" "$SWEEP_FOLDER/overrides.txt")"
    arguments+=("${overrides[@]}" "--workdir=$SWEEP_FOLDER/$SLURM_ARRAY_TASK_ID")
fi

# Slurm 23.02.3 leaves SLURM_NTASKS unset under --ntasks-per-node.
tasks=${SLURM_NTASKS:-$((${SLURM_JOB_NUM_NODES:-1} * ${SLURM_NTASKS_PER_NODE:-1}))}
if ((tasks > 1)); then
    # JAX gives each process of a Slurm step one GPU, so any more would stand idle.
    if ((tasks < SLURM_JOB_NUM_NODES * ${SLURM_GPUS_ON_NODE:-0})); then
        echo "With several processes, each drives one GPU. Pass --ntasks-per-node=$SLURM_GPUS_ON_NODE to sbatch." >&2
        exit 2
    fi
    arguments+=(--distributed)
fi

# --signal reaches only the training. If this script gets SIGTERM too, Slurm itself is ending the job: it requeues a
# preempted one, and a cancelled one must stay cancelled.
is_ended_by_slurm=false
trap 'is_ended_by_slurm=true' TERM

status=0
srun --ntasks="$tasks" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" denoise-jax train "${arguments[@]}" || status=$?
if ((status == SAVED_AFTER_SIGTERM)) && ! $is_ended_by_slurm; then
    # One task of an array has the array's own job id, which would requeue them all.
    scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
