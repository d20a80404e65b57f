"""The default network of the value-based agents, with its dueling and noisy forms."""

import functools
from typing import Any

import keras
import tensorflow as tf

from tfrl.networks.defaults import FeatureShape, dense, inputs_and_vector
from tfrl.networks.noisy import NoisyDense
from tfrl.settings.value_based import ValueSettings
from tfrl.spaces.array_ops import Array, Ops


class Dueling(keras.Layer):
    """A state's value plus each action's advantage over the mean one (Wang et al. 2016)."""

    def __init__(self, value: keras.Sequential, advantage: keras.Sequential) -> None:
        super().__init__()
        self.value, self.advantage = value, advantage

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.value.build(input_shape)
        self.advantage.build(input_shape)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return dueling(tf, self.value(x), self.advantage(x))


def dueling(ops: Ops, value: Array, advantage: Array) -> Array:
    """`value` has n numbers in a row, and `advantage` has n for each action in turn."""
    size, width = value.shape[1], advantage.shape[1]
    if size == 1:  # XLA is slow on a last axis of one
        return value + advantage - ops.reduce_mean(advantage, 1, keepdims=True)
    by_action = ops.reshape(advantage, (-1, width // size, size))
    shift = ops.reshape(value - ops.reduce_mean(by_action, 1), (-1, 1, size))
    return ops.reshape(by_action + shift, (-1, width))


def q_network(
    features: FeatureShape, outputs: int, settings: ValueSettings, size: int
) -> keras.Model:
    """`size` numbers for each action. With dueling, each stream has the last hidden layer."""
    layer: Any = dense
    if settings.weight_noise:
        layer = functools.partial(NoisyDense, sigma=settings.weight_noise)

    def ending(units: int) -> list[keras.Layer]:
        return [*(layer(each, "relu") for each in settings.hidden[-1:]), layer(units)]

    inputs, x = inputs_and_vector(features, settings)
    layers = [layer(units, "relu") for units in settings.hidden[:-1]]
    if settings.dueling:
        layers.append(Dueling(keras.Sequential(ending(size)), keras.Sequential(ending(outputs))))
    else:
        layers += ending(outputs)
    for each in layers:
        x = each(x)
    return keras.Model(inputs, x)
