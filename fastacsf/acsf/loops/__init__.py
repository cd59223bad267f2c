"""The compiled sums over a centre's neighbours: its values, and each derivative."""
