"""NumPy under TensorFlow's names.

A function that takes `ops` runs on tensors when it is given `tensorflow` and on arrays when it is
given this module, so acting and exporting share one definition.
"""

from typing import Any

import numpy as np

Ops = Any
Array = Any

argmax = np.argmax
concat = np.concatenate
equal = np.equal
gather = np.take
maximum = np.maximum
minimum = np.minimum
reshape = np.ndarray.reshape
tanh = np.tanh
transpose = np.transpose


def cast(array: np.ndarray, dtype: Any) -> np.ndarray:
    return array.astype(dtype, copy=False)
