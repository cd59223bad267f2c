"""What XYZ and LAMMPS dumps share: compiled steps for words and numbers, and streaming."""
