"""The HDF5 format, as one file or a folder of parts: writing, reading, verifying and merging."""
