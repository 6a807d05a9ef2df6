"""The Snakemake rules, which only schedule the steps of a project."""
