"""From files to `Structures`: a module per format, and one front that checks and batches."""
