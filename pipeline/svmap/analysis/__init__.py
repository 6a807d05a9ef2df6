"""Measure a finished map: its accuracy, its areas, and the points that estimate them."""
