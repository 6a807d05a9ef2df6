"""All that happens behind the labelling page: edits, retraining, pictures, the check, the run."""
