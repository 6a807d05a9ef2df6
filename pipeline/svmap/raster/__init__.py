"""Grids, and sources of pixels that are read window by window."""
