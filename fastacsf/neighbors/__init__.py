"""From positions and cells to one centre's neighbours at a time. Knows no descriptor."""
