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

maps: {layers: [confidence, novelty]}

classes:
  1: developed
  2: agriculture
  3: herbaceous
  4: shrubland
  5: forest
  6: water
  7: sediment
