"""Targets and losses, as pure functions of tensors. Shapes never broadcast."""

import tensorflow as tf

from tfrl.errors import UsageError


def td_target(reward: tf.Tensor, discount: tf.Tensor, next_value: tf.Tensor) -> tf.Tensor:
    _check_same_shape(reward, discount, next_value)
    return tf.stop_gradient(reward + discount * next_value)


def td_error(value: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    _check_same_shape(value, target)
    return target - value


def weighted_mean(loss: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    _check_same_shape(loss, weight)
    return tf.reduce_mean(loss * weight)


def _check_same_shape(*tensors: tf.Tensor) -> None:
    # (B,) against (B, 1) would broadcast to (B, B), and train on nonsense without a word.
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if len(set(shapes)) > 1:
        raise UsageError(f"The terms of a loss must have one shape, not {shapes}.")
