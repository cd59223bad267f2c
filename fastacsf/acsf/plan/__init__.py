"""From terms to the flat tables that the compiled loops read."""
