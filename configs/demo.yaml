# Raleigh, North Carolina, from Landsat 7. Paths are relative to this file.
output: ../results

scenes:
  raleigh: ../sample_data/raleigh.tif

training:
  - {scene: raleigh, labels: ../sample_data/training_mask.tif}
  # Or the same places as polygons:
  # - {scene: raleigh, labels: ../sample_data/training_polygons.gpkg, field: cover}

test:
  - {scene: raleigh, labels: ../sample_data/test_points.gpkg, field: cover}

classes:
  1: {name: developed, color: "#cc3d3d"}
  2: {name: agriculture, color: "#e6b84f"}
  3: {name: herbaceous, color: "#d9e89a"}
  4: {name: shrubland, color: "#7fbf7b"}
  5: {name: forest, color: "#1b7837"}
  6: {name: water, color: "#2166ac"}
  7: {name: sediment, color: "#b8a9c9"}
