"""The record that a compiled loop fills in for each frame that it finds in a text."""

import numpy as np

MAX_ATOMS = 500_000_000

# The faults of a frame's lines, and of an atom's columns
NOT_A_FRAME, IMPOSSIBLE_COUNT, CUT_SHORT, EXTRA_LINE = range(1, 5)
FEW_COLUMNS, BAD_NAME, BAD_NUMBER = range(5, 8)

# `comment` is the line before the atoms, and `vectors` is 0 unless cell vectors follow them.
_PLACES = "start", "comment", "first_atom", "atoms_end", "vectors", "end", "fault_at"
# `number` counts the frames of a file, and `numeric_names` is set by `parse_atoms`.
_FACTS = "file", "number", "atoms", "fault", "numeric_names"
FRAME = np.dtype([(name, "i8") for name in (*_PLACES, *_FACTS)], align=True)
