"""Stored classifiers and their fast kernels. Arrays only, and no scikit-learn."""
