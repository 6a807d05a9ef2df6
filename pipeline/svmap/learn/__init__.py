"""Folds, the grid search and the final fit. Arrays only."""
