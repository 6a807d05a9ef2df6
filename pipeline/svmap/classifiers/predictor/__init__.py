"""Predict any classifier's exact labels with vector instructions, without scikit-learn."""
