"""Files of arrays, whose structures can be counted and reached without reading those before."""
