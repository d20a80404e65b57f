"""Dense layers with learned noise on their weights (Fortunato et al. 2018)."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tfrl.networks.building import all_layers
from tfrl.spaces.array_ops import Array, Ops

Normals = Callable[[int], Array]
"""Returns that many standard normal numbers."""

_NORMALS: contextvars.ContextVar[Normals | None] = contextvars.ContextVar("normals", default=None)
_FEW_ROWS = 8


class NoisyDense(keras.Layer):
    """A dense layer with factorised Gaussian noise, whose size starts at `sigma / sqrt(inputs)`.

    An agent draws new noise for each call while it explores and learns. Anywhere else, evaluation
    and export included, the layer is at its means.
    """

    def __init__(self, units: int, activation: Any = None, sigma: float = 0.1, **kwargs: Any):
        super().__init__(**kwargs)
        self.units, self.sigma = units, sigma
        self.activation = keras.activations.get(activation)

    def build(self, input_shape: tuple[int, ...]) -> None:
        shapes = (input_shape[-1], self.units), (self.units,)
        bound = 1 / math.sqrt(input_shape[-1])
        for shape in shapes:
            self.add_weight(shape, keras.initializers.RandomUniform(-bound, bound))
        for shape in shapes:
            self.add_weight(shape, keras.initializers.Constant(self.sigma * bound))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.activation(noisy_dense(tf, [each.value for each in self.weights], x))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*input_shape[:-1], self.units)


def is_noisy(network: keras.Model) -> bool:
    return any(isinstance(layer, NoisyDense) for layer in all_layers(network))


@contextlib.contextmanager
def noise_from(normals: Normals) -> Iterator[None]:
    """Turns on the noise of every noisy layer that is called, or traced, inside."""
    token = _NORMALS.set(normals)
    try:
        yield
    finally:
        _NORMALS.reset(token)


def noisy_dense(ops: Ops, weights: list[Array], x: Array) -> Array:
    kernel, bias, kernel_scale, bias_scale = weights
    if (normals := _NORMALS.get()) is None:
        return x @ kernel + bias
    inputs, outputs = kernel.shape
    noise = normals(inputs + outputs)
    noise = ops.sign(noise) * ops.sqrt(ops.abs(noise))
    before, after = noise[:inputs], noise[inputs:]
    if (x.shape[0] or _FEW_ROWS) < _FEW_ROWS:  # a second product costs less than a new kernel
        return x @ kernel + bias + ((x * before) @ kernel_scale + bias_scale) * after
    return x @ (kernel + kernel_scale * (before[:, None] * after)) + (bias + bias_scale * after)
