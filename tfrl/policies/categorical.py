"""A categorical policy whose probabilities are needed on the host, as well as its choices."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp


def categorical(logits: tf.Tensor) -> Any:
    return tfp.distributions.Categorical(logits=logits, dtype=tf.int64)


def probabilities_on_host(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def choose_on_host(probabilities: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    running = probabilities.cumsum(axis=1)
    return (running > generator.random((len(running), 1)) * running[:, -1:]).argmax(axis=1)
