#!/usr/bin/env bash
# The four rows of the paper's Table 4 with its loss weights, then the msfn preset's weights, and then MSFN-U against
# fine-tuning for as long on the pairs alone. Crops are small, for speed. It prints a line for each seed and row, and resumes.
# usage: msfn_ablations.sh PAIRS UNPAIRED TEST WORKDIR [STEPS] [SEED...]
# PAIRS and TEST each hold noisy/ and clean/. UNPAIRED holds noisy images.
set -euo pipefail
pairs=$1 unpaired=$2 test=$3 workdir=$4 steps=${5:-1440}
seeds=("${@:6}")
[ ${#seeds[@]} -gt 0 ] || seeds=(0 1)

row() {
    local run=$workdir/$1_$seed
    denoise-jax train --workdir="$run" --config.data.noisy="$pairs" --config.data.clean="$pairs" \
        --config.seed="$seed" "${@:2}" >&2
    echo "$1 seed $seed $(denoise-jax evaluate "$test" "$test" --model="$run" | grep 'mean of')"
}

for seed in "${seeds[@]}"; do
    preset=(--config=msfn --config.train.steps="$steps" --config.train.crop=48 --config.train.batch_size=4)
    row a_neither "${preset[@]}" --noconfig.model.feedback --noconfig.dual.enabled
    row b_dual "${preset[@]}" --noconfig.model.feedback --config.loss.dual_weight=0.1
    row c_feedback "${preset[@]}" --noconfig.dual.enabled
    row d_both "${preset[@]}" --config.loss.dual_weight=0.1
    row d_light_dual "${preset[@]}"

    tuned=(--config=msfn_unpaired --config.init_from="$workdir/d_both_$seed" --config.effort=0.1)
    row d_tuned_on_pairs "${tuned[@]}" --config.data.feeder=memory
    row d_tuned_with_unpaired "${tuned[@]}" --config.data.feeder=memory --config.data.unpaired="$unpaired"
done
