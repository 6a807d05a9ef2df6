"""The YAML file, and the steps that carry it out."""
