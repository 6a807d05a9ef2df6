"""From a model and a scene to a map that a GIS opens."""
