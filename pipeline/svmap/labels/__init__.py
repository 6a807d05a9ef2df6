"""Classes, labels in masks and vector files, their regions, and sampling."""
