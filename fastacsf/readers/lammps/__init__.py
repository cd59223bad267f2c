"""The text dumps and data files of LAMMPS."""
