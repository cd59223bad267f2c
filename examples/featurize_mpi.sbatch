#!/usr/bin/env bash
# One job over several nodes: rank 0 hands out parts, and the other ranks make them.
#   sbatch featurize_mpi.sbatch molecules.xyz features/
#SBATCH --job-name=featurize
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=500M
#SBATCH --time=01:00:00
set -euo pipefail

fastacsf warmup --preset ani2x
# Some versions of SLURM do not pass --cpus-per-task on to srun.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    fastacsf featurize "$1" -o "$2" --preset ani2x --sparse --executor mpi --threads "$SLURM_CPUS_PER_TASK"
fastacsf verify "$2"
