"""The Snakemake rules, their planning, and one module for each stage: files in, files out."""
