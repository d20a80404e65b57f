"""A NumPy copy of a plain stack of dense layers.

On one observation, a call into TensorFlow costs ten times what such a network's arithmetic does.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

_ZERO = np.array(0, np.float32)
_ACTIVATIONS: dict[Any, Callable[[np.ndarray], np.ndarray]] = {
    keras.activations.linear: np.asarray,
    keras.activations.relu: functools.partial(np.maximum, _ZERO),
    keras.activations.tanh: np.tanh,
    keras.activations.elu: lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, _ZERO))),
    keras.activations.silu: lambda x: x * (0.5 + 0.5 * np.tanh(0.5 * x)),
}


class DenseCopy:
    def __init__(self, layers: list[keras.Layer]) -> None:
        self._variables = [weight for layer in layers for weight in layer.weights]
        self._flat = np.zeros(sum(math.prod(v.shape) for v in self._variables), np.float32)
        self._steps: list[Callable[[np.ndarray], np.ndarray]] = []
        start = 0
        for layer in layers:
            views = []
            for weight in layer.weights:
                end = start + math.prod(weight.shape)
                views.append(self._flat[start:end].reshape(weight.shape))
                start = end
            self._steps += _steps_of(layer, views)

    @classmethod
    def of(cls, network: keras.Model, features: Any) -> Self | None:
        """A copy that was seen to match `network` on `features`, or None if there can be none."""
        layers = _chain(network)
        if layers is None or not all(map(_is_known, layers)) or np.ndim(features[0]) != 1:
            return None
        copy = cls(layers)
        copy.load(copy.weights().numpy())
        expected = network(features, training=False).numpy()
        return copy if np.allclose(copy(features), expected, rtol=1e-3, atol=1e-4) else None

    def weights(self) -> tf.Tensor:
        """The network's weights as one vector, for `load`."""
        return tf.concat([tf.reshape(variable, [-1]) for variable in self._variables], 0)

    def load(self, weights: np.ndarray) -> None:
        self._flat[:] = weights

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for step in self._steps:
            x = step(x)
        return x


def _chain(network: keras.Model) -> list[keras.Layer] | None:
    """The layers, if the network does nothing but call each on the result of the one before."""
    if type(network) is keras.Sequential:
        return list(network.layers)
    if not isinstance(network, keras.Function) or type(network).__name__ != "Functional":
        return None
    first, *layers = network.operations
    # Operations with one input each can only form a chain, unless one is called twice.
    try:
        calls = sum(len(layer["inbound_nodes"]) for layer in network.get_config()["layers"])
    except NotImplementedError:
        return None
    return layers if type(first) is keras.layers.InputLayer and calls == len(layers) else None


def _is_known(layer: Any) -> bool:
    # Exact types: a subclass may do anything.
    kind, layers = type(layer), keras.layers
    if not isinstance(layer, keras.Layer) or layer.compute_dtype != "float32":
        return False
    if kind is layers.Dense:
        is_plain = layer.quantization_mode is None and not layer.lora_enabled
        return is_plain and layer.activation in _ACTIVATIONS
    if kind is layers.Activation:
        return layer.activation in _ACTIVATIONS
    if kind is layers.ReLU:
        return layer.max_value is None and not layer.negative_slope and not layer.threshold
    if kind is layers.LayerNormalization:
        return layer.center and layer.scale and not layer.rms_scaling
    return kind in (layers.Dropout, layers.Flatten)


def _steps_of(layer: keras.Layer, weights: list[np.ndarray]) -> list[Callable[..., np.ndarray]]:
    if isinstance(layer, keras.layers.Dense):
        kernel, *bias = weights
        shift = [functools.partial(np.add, row[None]) for row in bias]
        return [operator.methodcaller("dot", kernel), *shift, _ACTIVATIONS[layer.activation]]
    if isinstance(layer, keras.layers.LayerNormalization):
        return [functools.partial(_layer_norm, layer.epsilon, *weights)]
    if isinstance(layer, keras.layers.ReLU):
        return [_ACTIVATIONS[keras.activations.relu]]
    return [_ACTIVATIONS[layer.activation]] if isinstance(layer, keras.layers.Activation) else []


def _layer_norm(epsilon: float, scale: np.ndarray, shift: np.ndarray, x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=1, keepdims=True)
    variance = (centred * centred).mean(axis=1, keepdims=True)
    return centred / np.sqrt(variance + epsilon) * scale + shift
