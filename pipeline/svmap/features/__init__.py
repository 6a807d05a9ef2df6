"""The numbers that a classifier sees of each pixel: bands, indices and texture."""
