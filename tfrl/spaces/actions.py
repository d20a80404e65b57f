"""Actions as agents choose and store them, and as the environment takes them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tfrl.errors import UsageError
from tfrl.spaces.array_ops import Array, Ops


class ContinuousActions:
    """A bounded Box, which agents see as a flat vector in [-1, 1]."""

    def __init__(self, space: spaces.Box) -> None:
        # As rows, because NumPy is quicker on small arrays when it need not broadcast.
        low, high = (bound.astype(np.float64).reshape(1, -1) for bound in (space.low, space.high))
        self._is_unit = bool((low == -1).all() and (high == 1).all())
        self.size = low.size
        self._batch_shape = (-1, *space.shape)
        self._low, self._high = -_float32_at_most(-low), _float32_at_most(high)
        self._middle = ((low + high) / 2).astype(np.float32)
        self._half_range = ((high - low) / 2).astype(np.float32)

    def random(self, generator: np.random.Generator, count: int) -> np.ndarray:
        return generator.uniform(-1, 1, (count, self.size)).astype(np.float32)

    def to_env(self, ops: Ops, action: Array) -> Array:
        if not self._is_unit:
            action = action * self._half_range + self._middle
        clipped = ops.minimum(ops.maximum(action, self._low), self._high)
        return ops.reshape(clipped, self._batch_shape)

    def difference(self, first: np.ndarray, second: np.ndarray) -> float:
        """The largest difference of two batches of actions, as a share of the action range."""
        gaps = np.abs(first - second).reshape(len(first), -1)
        return float(np.max(gaps / np.where(self._half_range > 0, 2 * self._half_range, 1)))


class DiscreteActions:
    """A Discrete space, which agents see as indices from 0."""

    def __init__(self, space: spaces.Discrete[Any]) -> None:
        self.size = int(space.n)
        self._start = int(space.start)

    def random(self, generator: np.random.Generator, count: int) -> np.ndarray:
        return generator.integers(self.size, size=count)

    def to_env(self, ops: Ops, action: Array) -> Array:
        return action + self._start

    def difference(self, first: np.ndarray, second: np.ndarray) -> float:
        """The share of two batches of actions that differ."""
        return float(np.mean(first != second))


Actions = ContinuousActions | DiscreteActions


def _float32_at_most(bound: np.ndarray) -> np.ndarray:
    """float32(0.1) is above 0.1, and so would lie outside a float64 Box."""
    rounded = bound.astype(np.float32)
    return np.where(rounded > bound, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def actions_for(space: spaces.Space[Any], kind: str, app: str) -> Actions:
    """The actions of `space`, if an agent that acts in spaces of this kind can take them."""
    if kind == "discrete":
        if not isinstance(space, spaces.Discrete):
            way_out = (
                " For continuous actions, use sac, td3 or ddpg."
                if isinstance(space, spaces.Box)
                else ""
            )
            raise UsageError(f"{app} needs a Discrete action space, not {space}.{way_out}")
        return DiscreteActions(space)
    if not isinstance(space, spaces.Box) or np.dtype(space.dtype).kind != "f":
        raise UsageError(
            f"{app} needs continuous actions (a Box of floats), and this environment's action "
            f"space is {space}. For discrete actions, use dqn or rainbow."
        )
    largest = np.finfo(np.float32).max
    if not ((space.low > -largest).all() and (space.high < largest).all()):
        raise UsageError(
            f"{app} scales its actions to the bounds of the action space, and {space} is "
            "unbounded. Give the Box a finite low and high."
        )
    return ContinuousActions(space)
