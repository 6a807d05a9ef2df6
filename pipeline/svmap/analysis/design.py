"""Draw a stratified random sample of points, and tell how reference labels were sampled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from svmap.analysis.areas import STORED_VALUES
from svmap.analysis.classmap import ClassMap
from svmap.analysis.estimates import Z
from svmap.errors import InputError, listing
from svmap.labels.extractor import LabelExtractor, Piece, open_labels
from svmap.labels.legend import Key, key_of
from svmap.labels.raster import LabelSource
from svmap.labels.sampling import lowest
from svmap.labels.spec import LabelSpec, Spec, TestSpec
from svmap.labels.table import fields_of, has_features, read_table
from svmap.labels.vector import VectorLabels
from svmap.output.geopackage import points_geopackage
from svmap.output.ownership import Owner, write_results
from svmap.raster.grid import Grid, pixel_hectares
from svmap.raster.source import SceneReader, View

# At most ten letters each, so that they survive a shapefile.
CLASS, STRATUM, SIZE = "class", "stratum", "strat_size"
MAX_POINTS = 100_000
_ASSUMED_ACCURACY = 0.75


def allocate(class_map: ClassMap, error: float, least: int) -> np.ndarray:
    """Share enough points among the classes, by area, to tell the overall accuracy to ± `error`.

    That is Cochran's formula. A rare class gets more, so that its own accuracy can be told.
    """
    sizes = np.array(class_map.areas.mapped)
    total = _ASSUMED_ACCURACY * (1 - _ASSUMED_ACCURACY) * (Z / error) ** 2
    pixels = class_map.class_areas.pixels[[entry.code for entry in class_map.legend.classes]]
    counts = np.minimum(np.maximum(np.ceil(total * sizes / sizes.sum()), least), pixels)
    if counts.sum() > MAX_POINTS:
        raise InputError(
            f"That would take {counts.sum():,.0f} points, and the limit is {MAX_POINTS:,}. "
            "Raise --error, or lower --per-class."
        )
    return counts.astype(np.int64)


def write_sample(class_map: ClassMap, counts: np.ndarray, seed: int, path: Path) -> None:
    xy, fields = draw_sample(class_map, counts, seed)
    points = points_geopackage(xy, class_map.scene.grid.crs, fields)
    write_results({path: points}, Owner(file=class_map.title))


def draw_sample(
    class_map: ClassMap, counts: np.ndarray, seed: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return points and their fields, in random order. A pixel's chance follows its ground area."""
    rng, grid = np.random.default_rng(seed), class_map.scene.grid
    class_areas = class_map.class_areas
    codes = [entry.code for entry in class_map.legend.classes]
    wanted, cutoffs = np.zeros(STORED_VALUES, np.int64), np.zeros(STORED_VALUES)
    wanted[codes] = counts
    # Each class's sample is its pixels of lowest random / area. Those over the cutoff cannot be.
    enough = counts + 8 * np.sqrt(counts) + 30
    cutoffs[codes] = np.where(enough < class_areas.pixels[codes] / 2, enough, math.inf)
    cutoffs[codes] /= np.maximum(class_areas.sizes[codes], 1e-30)
    found = []
    for window, tile in class_map.tiles():
        areas = pixel_hectares(grid, window)
        keys = rng.random(tile.shape) / np.maximum(1.0 if areas is None else areas, 1e-30)
        at = np.nonzero(keys < cutoffs[tile])
        found.append((tile[at], keys[at], at[0] + window.row_off, at[1] + window.col_off))
    strata, keys, rows, columns = map(np.concatenate, zip(*found, strict=True))
    chosen = rng.permutation(lowest(strata, keys, wanted))
    fields = {
        "id": np.arange(1, len(chosen) + 1),
        CLASS: np.full(len(chosen), None, object),
        STRATUM: strata[chosen].astype(np.int64),
        SIZE: class_areas.sizes[strata[chosen]].astype(np.float64),
    }
    return np.column_stack(grid.to_world(columns[chosen] + 0.5, rows[chosen] + 0.5)), fields


def is_drawn(spec: LabelSpec) -> bool:
    if spec.class_ or not has_features(spec):
        return False
    return {STRATUM, SIZE} <= {name.lower() for name in fields_of(spec)}


def with_defaults(drawn: Spec) -> Spec:
    """Drawn points need neither `field` nor `design`."""
    return drawn.model_copy(update={"field": drawn.field or CLASS, "design": "stratified"})


@dataclass(frozen=True)
class DrawnStrata:
    """The strata that points were drawn in, which hold even when the map has changed since."""

    source: LabelSource
    positions: Mapping[Key, int]
    sizes: np.ndarray
    passed_over: int  # blank points before the last one that has a class

    @classmethod
    def read(cls, spec: LabelSpec, grid: Grid) -> Self:
        by_stratum, by_size = (
            spec.model_copy(update={"field": name, "ignore": ()}) for name in (STRATUM, SIZE)
        )
        columns = (map(key_of, read_table(own, None).values) for own in (by_stratum, by_size))
        pairs = set(zip(*columns, strict=True))
        try:
            sizes = {stratum: float(str(size)) for stratum, size in pairs if stratum is not None}
        except ValueError:
            sizes = {}
        if len(sizes) < len(pairs) or not all(0 < size < math.inf for size in sizes.values()):
            raise InputError(
                f"In {spec.labels}, each point needs a `{STRATUM}`, and each stratum one `{SIZE}`, "
                "as `svmap draw-points` wrote them. Delete any points that were added by hand."
            )
        positions = {stratum: at for at, stratum in enumerate(sorted(sizes, key=str))}
        source = open_labels(by_stratum, grid, zero_is_class=True)
        labelled = [key_of(value) is not None for value in read_table(spec, None).values]
        passed_over = int(np.sum(~np.trim_zeros(np.array(labelled, np.bool_), "b")))
        return cls(source, positions, np.array([sizes[k] for k in positions]), passed_over)

    def under(self, piece: Piece) -> np.ndarray:
        """Return each point's stratum, which is negative where two strata share a pixel."""
        strata = self.source.rasterize(piece.window, self.positions)
        assert strata is not None
        return strata.classes.ravel()[piece.at]


class ReferenceSample(NamedTuple):
    extractor: LabelExtractor
    design: str | None
    drawn: DrawnStrata | None

    @classmethod
    def open(
        cls,
        scene: SceneReader,
        entries: Sequence[TestSpec],
        avoided: Sequence[View],
        zero_is_class: bool,
        regions: bool = True,
    ) -> Self:
        sources, designs, drawn = [], [], None
        for entry in entries:
            if is_drawn(entry):
                entry = with_defaults(entry)
                drawn = DrawnStrata.read(entry, scene.grid)
            source = open_labels(
                entry, scene.grid, zero_is_class, regions=regions, unfinished=bool(drawn)
            )
            sources.append(source)
            designs.append(entry.design)
            if drawn and not source.inventory.spellings:
                raise InputError(
                    f"No point in {entry.labels} has a class yet. Fill in `{entry.field}` in a GIS."
                )
            if entry.design and not (isinstance(source, VectorLabels) and source.only_points):
                raise InputError(
                    f"{entry.labels} is not points, so it is no probability sample. Leave out its "
                    "design, or draw points with `svmap draw-points`."
                )
        if any(designs) and len(designs) > 1:
            raise InputError(
                f"A probability sample must be the only test labels of scene '{scene.name}'. "
                f"Keep one of {listing(entry.labels for entry in entries)}."
            )
        return cls(LabelExtractor(scene, sources, avoided), designs[0], drawn)
