#!/bin/bash
# One fit on two nodes of four GPUs each. Add your cluster's partition and account, then:
#
#     sbatch examples/gpu_cluster.sbatch study.yaml run
#
# If the job runs out of time, is preempted or loses a node, submit it again: it goes on from its checkpoint.
#
# One task per GPU. JAX gives each task its own, so all of a node's GPUs must be visible: avoid --gpus-per-task.
#SBATCH --job-name=hou-jax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --mem=128G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

config=${1:?Give a config and a run folder.}
run=${2:?Give a config and a run folder.}

if [[ -d $run/unfinished-run || -f $run/run.json ]]; then
    srun --kill-on-bad-exit hou-jax extend "$run"
else
    srun --kill-on-bad-exit hou-jax fit "$config" --out "$run" --devices gpu --chains $((16 * SLURM_NTASKS)) --lean
fi
