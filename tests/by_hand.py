"""Agents that are small enough for an update to be worked out by hand."""

import keras
import numpy as np
import tensorflow as tf

import tfrl
from tests.toys import Spaces

RATE = 0.1


def linear(kernel, bias=None, activation=None):
    """A factory for one dense layer with these weights, over all of its inputs."""

    def factory(features, size):
        layer = keras.layers.Dense(len(kernel[0]), activation, use_bias=bias is not None)
        inputs = [keras.Input((1,)) for _ in kernel]
        if len(inputs) == 1:
            model = keras.Model(inputs[0], layer(inputs[0]))
        else:
            model = keras.Model(inputs, layer(keras.layers.Concatenate()(inputs)))
        model.set_weights([np.array(each) for each in (kernel, bias) if each is not None])
        return model

    return factory


def with_sgd(agent_class, env=None, **settings):
    names = [name for name in agent_class.factory_names if name.endswith("optimizer")]
    optimizers = dict.fromkeys(names, lambda: keras.optimizers.SGD(RATE))
    return agent_class(env or Spaces(), compile="eager", **optimizers, **settings)


def one_row(action=(0.5,), copies=1, **extras):
    """s = 1, r = 1, s' = 2, and a discount of 0.5."""

    def column(value):
        return tf.constant([value] * copies)

    extras = {name: column(value) for name, value in extras.items()}
    values = ([1.0], action, 1.0, [2.0], False, 0.5, 1.0, 0, True)
    return tfrl.Batch(*map(column, values), extras)
