"""The variants of common tasks that the results page names, each as a `--wrapper`."""

from functools import partial
from typing import Any

import gymnasium as gym

_POSITIONS = {"CartPole": [0, 2], "Pendulum": [0, 1]}


def without_velocity(env: gym.Env) -> gym.Env:
    """Of CartPole or Pendulum."""
    kept = _POSITIONS[type(env.unwrapped).__name__.removesuffix("Env")]
    whole: Any = env.observation_space
    seen = gym.spaces.Box(whole.low[kept], whole.high[kept])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[kept], seen)


def _scale_rewards(env: gym.Env, factor: float) -> gym.Env:
    return gym.wrappers.TransformReward(env, lambda reward: float(reward) * factor)


def _scale_observations(env: gym.Env, factor: float) -> gym.Env:
    plain: Any = env.observation_space
    scaled = gym.spaces.Box(plain.low * factor, plain.high * factor)
    return gym.wrappers.TransformObservation(env, lambda obs: obs * factor, scaled)


large_rewards = partial(_scale_rewards, factor=1000.0)
small_rewards = partial(_scale_rewards, factor=0.001)
large_observations = partial(_scale_observations, factor=1000.0)
small_observations = partial(_scale_observations, factor=0.001)


class LegalOnly(gym.Wrapper):
    """Raises an error at the first action that the last `info["action_mask"]` ruled out."""

    def reset(self, **options: Any) -> Any:
        obs, info = self.env.reset(**options)
        self._mask = info["action_mask"]
        return obs, info

    def step(self, action: Any) -> Any:
        if not self._mask[action]:
            raise ValueError(f"The action {action} is illegal under the mask {self._mask}.")
        *outcome, info = self.env.step(action)
        self._mask = info["action_mask"]
        return *outcome, info
