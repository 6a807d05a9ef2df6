"""Classify whole scenes into Cloud-Optimized GeoTIFFs."""
