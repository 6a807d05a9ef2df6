"""LIBSVM's labels, each from the cheapest arithmetic that can prove it."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np

from svmap.predict.kernels import UNDECIDED, classify_blocks, pack
from svmap.predict.layout import GROUP_SIZE, Layout, kernel_space, lay_out
from svmap.predict.simd import VECTOR_BYTES, aligned
from svmap.predict.svm import SVM

_CHUNK_VALUES = 1 << 19
_TRIAL = 256
# Float64 takes about 2.5 times as long, so float32 pays while it leaves less than this share open.
_BREAK_EVEN = 0.6


class Predictor:
    """Float32 first, float64 for the close calls, and the plain definition for what is left.

    A label is accepted only when it is proven, so the route that a sample takes never shows.
    Safe to share between threads.
    """

    def __init__(self, svm: SVM) -> None:
        self.svm = svm
        self._origin, self._scale = kernel_space(svm)
        self._single = lay_out(svm, np.float32)

    @cached_property
    def _double(self) -> Layout:
        return lay_out(self.svm, np.float64)

    def __call__(self, samples: np.ndarray, threads: int = 1) -> np.ndarray:
        """(n,) int16 classes 0 … M-1 for finite (n, features) samples, in any memory order."""
        count, features = samples.shape
        if features != len(self._origin):
            raise ValueError(f"The machine takes {len(self._origin)} features, not {features}.")
        labels = np.empty(count, np.int16)
        size = max(_TRIAL, min(_CHUNK_VALUES // features, -(-count // (4 * threads))))

        def label_chunk(start: int) -> None:
            rows = np.arange(start, min(start + size, count))
            labels[start : start + size] = self._label(samples, rows)

        with ThreadPoolExecutor(threads) as pool:
            list((pool.map if threads > 1 else map)(label_chunk, range(0, count, size)))
        return labels

    def _label(self, samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self._single_pays(samples, rows):
            labels = self._attempt(self._single, samples, rows)
        else:
            labels = np.full(len(rows), UNDECIDED, np.int16)
        pending = np.flatnonzero(labels == UNDECIDED)
        if len(pending):
            labels[pending] = self._attempt(self._double, samples, rows[pending])
            pending = pending[labels[pending] == UNDECIDED]
        for start in range(0, len(pending), _TRIAL):
            part = pending[start : start + _TRIAL]
            labels[part] = self.svm.vote(self.svm.decision_values(samples[rows[part]]))
        return labels

    def _single_pays(self, samples: np.ndarray, rows: np.ndarray) -> bool:
        """With a large C and a small gamma the sums cancel, and float32 proves next to nothing."""
        if len(rows) < 8 * _TRIAL:
            return True
        trial = self._attempt(self._single, samples, rows[:: len(rows) // 64].copy())
        return bool(np.mean(trial == UNDECIDED) < _BREAK_EVEN)

    def _attempt(self, layout: Layout, samples: np.ndarray, rows: np.ndarray) -> np.ndarray:
        dtype, features = layout.centres.dtype, samples.shape[1]
        lanes = VECTOR_BYTES // dtype.itemsize
        blocks = aligned((-(-len(rows) // lanes), features, lanes), dtype)
        pack(samples, rows, self._origin, self._scale, blocks)
        heights = features, GROUP_SIZE, 2 * len(layout.pairs), 2 * self.svm.n_classes
        scratch = [aligned((height, lanes), dtype) for height in heights]
        labels = np.empty(len(blocks) * lanes, dtype)
        classify_blocks(blocks, layout, *scratch, labels)
        return labels[: len(rows)].astype(np.int16)
