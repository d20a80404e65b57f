"""The whole path from observation to action. Acting, evaluation and export all take it."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrl.compiling import Compiled, Mode, to_host
from tfrl.policies.dense_copy import DenseCopy
from tfrl.policies.encoder import Encoder
from tfrl.spaces import array_ops
from tfrl.spaces.actions import Actions
from tfrl.spaces.array_ops import Array, Ops
from tfrl.spaces.observations import Leaves

Head = Callable[[Ops, Array], Array]
"""From a network's outputs to the deterministic action, as the agent stores it."""


def as_is(ops: Ops, outputs: Array) -> Array:
    return outputs


def most_likely(ops: Ops, logits: Array) -> Array:
    return ops.argmax(logits, 1)


class Policy:
    def __init__(
        self,
        encoder: Encoder,
        network: keras.Model,
        head: Head,
        actions: Actions,
        examples: Leaves,
        mode: Mode,
    ) -> None:
        self.encoder, self.network, self.head, self.actions = encoder, network, head, actions
        self._names = list(examples)
        # Under a debugger the model itself acts, so that a breakpoint in it is met.
        features = encoder(array_ops, examples)
        self._copy = None if mode == "eager" else DenseCopy.of(network, features)
        self._read_weights = Compiled(self.weights, "graph")
        self._forward = Compiled(self._outputs_in_order, mode)

    @property
    def acts_on_host(self) -> bool:
        return self._copy is not None

    @property
    def traces(self) -> int:
        return self._forward.traces

    def act(self, obs: Leaves) -> np.ndarray:
        """The deterministic actions for a batch, as the environment takes them."""
        return self.actions.to_env(array_ops, self.head(array_ops, self.outputs(obs)))

    def serve(self, obs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """`act`, on tensors."""
        return self.actions.to_env(tf, self.head(tf, self._outputs(obs)))

    def outputs(self, obs: Leaves) -> np.ndarray:
        if self._copy is not None:
            return self._copy(self.encoder(array_ops, obs))
        self.encoder.publish()
        return self._forward(*(obs[name] for name in self._names)).numpy()

    def weights(self) -> tf.Tensor:
        """What a learning call must return, for `load`, to keep acting up to date."""
        return tf.zeros([0]) if self._copy is None else self._copy.weights()

    def load(self, weights: np.ndarray) -> None:
        if self._copy is not None:
            self._copy.load(weights)

    def refresh(self) -> None:
        """Catches up with weights that were changed in any other way."""
        self.encoder.publish()
        if self._copy is not None:
            self._copy.load(to_host(self._read_weights()))

    def _outputs(self, obs: Mapping[str, Any]) -> tf.Tensor:
        return tf.cast(self.network(self.encoder(tf, obs), training=False), tf.float32)

    def _outputs_in_order(self, *leaves: tf.Tensor) -> tf.Tensor:
        return self._outputs(dict(zip(self._names, leaves, strict=True)))
