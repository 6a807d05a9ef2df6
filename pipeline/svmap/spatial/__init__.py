"""Filters that change a pixel's class by its neighbours."""
