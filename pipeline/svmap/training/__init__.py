"""Draw a sample, split it into folds, search for parameters and calibrate the result."""
