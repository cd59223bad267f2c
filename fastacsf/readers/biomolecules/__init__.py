"""PDB and GROMACS files, which name their atoms rather than state their elements."""
