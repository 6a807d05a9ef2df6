"""Grids, tiles, scenes and the features of their pixels."""
