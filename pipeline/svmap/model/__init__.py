"""A trained model: features, scaling, classes and classifier, and its file."""
