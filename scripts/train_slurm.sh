#!/usr/bin/env bash
# Train under Slurm, with one process for each GPU. The output must be on a disk that all nodes share.
#   sbatch --nodes=2 scripts/train_slurm.sh paper_8_gpus mesh.data=2 output=/shared/runs/paper
#SBATCH --job-name=mutjax
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
# Save five minutes before the time limit. A preempted job is queued again, and resumes.
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

exec srun mutjax train "$@" cluster.detect=true
