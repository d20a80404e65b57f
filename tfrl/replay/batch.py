"""What a draw returns."""

from typing import Any, NamedTuple

import tensorflow as tf


class Batch(NamedTuple):
    """Rows of experience. Read the fields by name: more may be added.

    The target of a row is always `reward + discount * value(next_obs)`.
    """

    obs: Any
    action: Any
    reward: tf.Tensor
    """The discounted sum of the window's rewards."""
    next_obs: Any
    """The observation after the window's last step."""
    terminated: tf.Tensor
    discount: tf.Tensor
    """`gamma ** k` for a window of k steps, and 0 after a termination."""
    weight: tf.Tensor
    """The row's weight in a loss: 1 unless the sampler corrects a bias."""
    index: tf.Tensor
    """What `update_priorities` takes."""
    mask: tf.Tensor
    """False for the steps of a sequence that lie past its episode's end."""
    extras: dict[str, Any]
