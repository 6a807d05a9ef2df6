"""Every statistic of a pixel's neighbourhood that `features.texture` can name.

An entry is all that one needs: the config, the features' names, the tiles' halos and the model file
follow from it. Its value at a pixel must come from that pixel's window alone, rounding included, so
that tiles change no label.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from svmap.features.windows import Windows

STATISTICS: dict[str, Callable[["Windows"], "np.ndarray"]] = {
    "mean": lambda windows: windows.moments[0],
    "std": lambda windows: windows.moments[1],
}
