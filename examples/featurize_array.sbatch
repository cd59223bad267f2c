#!/usr/bin/env bash
# One share of a dataset in each task of a job array. Submit it again to resume.
#   sbatch featurize_array.sbatch molecules.xyz features/
# To rerun only some shards, keep N and name them: sbatch --array=3,17 ...
#SBATCH --job-name=featurize
#SBATCH --array=0-99
#SBATCH --cpus-per-task=4
#SBATCH --mem=2G
#SBATCH --time=01:00:00
set -euo pipefail
shards=${SHARDS:-100}

exec fastacsf featurize "$1" -o "$2" --preset ani2x --compress --shard "$SLURM_ARRAY_TASK_ID/$shards"
