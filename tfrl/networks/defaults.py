"""The networks that an agent builds unless the user gives their own."""

from collections.abc import Sequence
from typing import Any

import keras

Shape = tuple[int, ...]
FeatureShape = Shape | list[Shape]
"""The shape of a network's input without the batch axis, or a list of them if it has several."""

# Filters, kernel and stride. The first is that of Mnih et al. 2015.
_LARGE_IMAGE_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_LARGE_IMAGE = 64
_SMALL_IMAGE = 12


class Scalar(keras.Layer):
    """One trainable number, in the form that optimizers and checkpoints take."""

    def __init__(self, start: float) -> None:
        super().__init__()
        self.value = self.add_weight((), keras.initializers.Constant(start))


def observation_network(
    features: FeatureShape, outputs: int, hidden: Sequence[int], activation: str | None = None
) -> keras.Model:
    inputs, joined = _inputs(features)
    last = _dense(outputs, activation)
    return keras.Model(inputs, last(_hidden_layers(joined, hidden, layer_norm=False)))


def action_value_network(
    features: FeatureShape, action_size: int, hidden: Sequence[int], layer_norm: bool
) -> keras.Model:
    inputs, joined = _inputs(features)
    action = keras.Input((action_size,))
    joined = keras.layers.Concatenate()([joined, action])
    return keras.Model([inputs, action], _dense(1)(_hidden_layers(joined, hidden, layer_norm)))


def _inputs(features: FeatureShape) -> tuple[Any, keras.KerasTensor]:
    """The inputs, and one vector that is made of them."""
    if isinstance(features, list):
        inputs, vectors = zip(*map(_inputs, features), strict=True)
        return list(inputs), keras.layers.Concatenate()(list(vectors))
    given = keras.Input(features)
    return given, _convolutions(given) if len(features) == 3 else given


def _convolutions(image: keras.KerasTensor) -> keras.KerasTensor:
    if min(image.shape[1:3]) >= _LARGE_IMAGE:
        for filters, kernel, stride in _LARGE_IMAGE_LAYERS:
            image = keras.layers.Conv2D(filters, kernel, stride, activation="relu")(image)
    else:
        while min(image.shape[1:3]) > _SMALL_IMAGE:
            image = keras.layers.Conv2D(32, 3, 2, activation="relu")(image)
        image = keras.layers.Conv2D(16, 3, activation="relu")(image)
    return keras.layers.Flatten()(image)


def _hidden_layers(x: keras.KerasTensor, hidden: Sequence[int], layer_norm: bool) -> Any:
    for units in hidden:
        if layer_norm:
            x = keras.layers.ReLU()(keras.layers.LayerNormalization()(_dense(units)(x)))
        else:
            x = _dense(units, "relu")(x)
    return x


def _dense(units: int, activation: str | None = None) -> keras.layers.Dense:
    # Uniform within 1/sqrt(inputs), as in Lillicrap et al. 2016. Keras's default starts wider.
    initializer = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
    return keras.layers.Dense(units, activation, kernel_initializer=initializer)
