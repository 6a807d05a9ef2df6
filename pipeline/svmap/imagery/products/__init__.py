"""Satellite products as they are downloaded. A sensor is one module, listed in `SENSORS`."""

from svmap.imagery.products import landsat, sentinel2
from svmap.imagery.products.product import Package, Product

SENSORS = (sentinel2, landsat)


def find_product(path: str) -> Product | None:
    """The product that is this folder, archive or metadata file. None for anything else."""
    if (package := Package.at(path)) is None:
        return None
    for sensor in SENSORS:
        if metadata := package.metadata(sensor.METADATA):
            return package.parse(metadata, sensor.describe)
    return None
