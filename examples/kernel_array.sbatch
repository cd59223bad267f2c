#!/usr/bin/env bash
# One share of a REMatch matrix in each task of a job array. Submit it again to resume.
#   sbatch kernel_array.sbatch features/ kernel/
#SBATCH --job-name=kernel
#SBATCH --array=0-99
#SBATCH --cpus-per-task=16
#SBATCH --mem=4G
#SBATCH --time=04:00:00
set -euo pipefail
shards=${SHARDS:-100}

exec fastacsf kernel "$1" -o "$2" --kind rematch --alpha 0.1 --shard "$SLURM_ARRAY_TASK_ID/$shards"
