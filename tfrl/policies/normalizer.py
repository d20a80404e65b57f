"""The running mean and deviation of the observations."""

import numpy as np
import tensorflow as tf

from tfrl.spaces.array_ops import Array, Ops
from tfrl.state import Stateful

_LOW, _HIGH = np.array(-5, np.float32), np.array(5, np.float32)  # quicker than Python numbers
# Only keeps a constant feature from dividing by zero: a sensor that reads 1e-3 is still scaled.
_VARIANCE_FLOOR = 1e-12


class Normalizer(Stateful):
    """Counts on the host, in float64. `publish` hands the result to compiled code."""

    saved = ("count", "mean", "squares")

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.squares = np.zeros(size)  # the sum of squared distances from the mean
        self.after_restore()
        self.variable = tf.Variable(np.concatenate(self._current()), trainable=False)

    @property
    def variance(self) -> np.ndarray:
        return self.squares / self.count if self.count > 1 else np.ones_like(self.mean)

    def update(self, rows: np.ndarray) -> None:
        before = rows - self.mean
        self.count += len(rows)
        self.mean += _total(before) / self.count
        self.squares += _total(before * (rows - self.mean))
        self.after_restore()

    def after_restore(self) -> None:
        self._moments: tuple[np.ndarray, ...] | None = None
        self._is_published = False

    def publish(self) -> None:
        if not self._is_published:
            self.variable.assign(np.concatenate(self._current()))
            self._is_published = True

    def __call__(self, ops: Ops, rows: Array) -> Array:
        mean, scale = tf.unstack(self.variable) if ops is tf else self._current()
        return ops.minimum(ops.maximum((rows - mean) * scale, _LOW), _HIGH)

    def _current(self) -> tuple[np.ndarray, ...]:
        if self._moments is None:
            scale = 1 / np.sqrt(np.maximum(self.variance, _VARIANCE_FLOOR))
            # As rows, because NumPy is quicker on small arrays when it need not broadcast.
            self._moments = self.mean.astype(np.float32)[None], scale.astype(np.float32)[None]
        return self._moments


def _total(rows: np.ndarray) -> np.ndarray:
    return rows[0] if len(rows) == 1 else rows.sum(axis=0)
