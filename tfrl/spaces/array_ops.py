"""NumPy under TensorFlow's names.

A function that takes `ops` runs on tensors when it is given `tensorflow` and on arrays when it is
given this module, so acting and exporting share one definition.
"""

from typing import Any

import numpy as np

Ops = Any
Array = Any

abs = np.abs
argmax = np.argmax
concat = np.concatenate
equal = np.equal
exp = np.exp
gather = np.take
math = np  # for tf.math.log and the like
maximum = np.maximum
minimum = np.minimum
reduce_max = np.maximum.reduce
reduce_sum = np.add.reduce
reshape = np.ndarray.reshape
sign = np.sign
sqrt = np.sqrt
tanh = np.tanh
transpose = np.transpose


def reduce_mean(array: np.ndarray, axis: int, keepdims: bool = False) -> np.ndarray:
    return array.sum(axis, keepdims=keepdims) / array.shape[axis]  # np.mean is slower


def cast(array: np.ndarray, dtype: Any) -> np.ndarray:
    return array.astype(dtype, copy=False)
