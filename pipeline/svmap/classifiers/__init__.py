"""Classifiers as plain arrays, with their fits and their fast predictor."""
