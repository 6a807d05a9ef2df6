"""Satellite products as they are downloaded.

Each module here but `product` is a sensor, with a pattern `METADATA` and a function `describe`.
"""

import pkgutil
from importlib import import_module

from svmap.catalog.products.product import Package, Product

SENSORS = [
    import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
    if module.name != "product"
]


def find_product(path: str) -> Product | None:
    """The product that is this folder, archive or metadata file. None for anything else."""
    if (package := Package.at(path)) is None:
        return None
    for sensor in SENSORS:
        if metadata := package.metadata(sensor.METADATA):
            return package.parse(metadata, sensor.describe)
    return None
