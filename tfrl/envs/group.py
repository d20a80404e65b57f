"""Copies of an environment that step together, with no false step between episodes."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tfrl.envs.episodes import Details, Outcome, SeededEnv
from tfrl.seeding import derive_seed
from tfrl.spaces.observations import Leaves, stack


class Step(NamedTuple):
    """One step of every copy. Each field has an item for each."""

    next_obs: Leaves
    """Where the actions led. At an episode's end, its final observation."""
    reward: Sequence[float]
    terminated: Sequence[bool]
    truncated: Sequence[bool]
    life_lost: Sequence[bool]
    """Whether `info["lives"]` fell."""
    details: Sequence[Details | None]
    obs: Leaves
    """What to act on next."""
    stepped: Sequence[int]
    """The copies that took a step. The others spent the turn on a reset."""
    ended: Sequence[int]


class EnvGroup(abc.ABC):
    size: int
    example: gym.Env | gym.vector.VectorEnv
    """An environment in this process to ask for spaces, a spec or a method."""

    @abc.abstractmethod
    def start(self, seed: int) -> Leaves: ...

    @abc.abstractmethod
    def step(self, actions: np.ndarray) -> Step: ...

    @abc.abstractmethod
    def record(self) -> list[Any]:
        """What `resume` needs in order to come back to the episodes under way."""

    @abc.abstractmethod
    def resume(self, records: list[Any], replay: bool) -> tuple[Leaves, list[str | None]]:
        """The observations to act on, and for each copy that began a new episode, the reason."""


class SeededGroup(EnvGroup):
    """A group of `SeededEnv`, wherever they run."""

    @abc.abstractmethod
    def _call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]: ...

    def _step(self, actions: np.ndarray) -> list[Outcome]:
        return self._call("step", [(action,) for action in actions])

    def start(self, seed: int) -> Leaves:
        return stack(self._call("start", [(derive_seed(seed, n),) for n in range(self.size)]))

    def step(self, actions: np.ndarray) -> Step:
        next_obs, reward, terminated, truncated, life_lost, details, obs = zip(
            *self._step(actions), strict=True
        )
        copies, reached = range(self.size), stack(next_obs)
        ended = [n for n in copies if terminated[n] or truncated[n]]
        now = stack(obs) if ended else reached
        return Step(reached, reward, terminated, truncated, life_lost, details, now, copies, ended)

    def record(self) -> list[Any]:
        return self._call("record", [()] * self.size)

    def resume(self, records: list[Any], replay: bool) -> tuple[Leaves, list[str | None]]:
        obs, problems = zip(
            *self._call("resume", [(each, replay) for each in records]), strict=True
        )
        return stack(obs), list(problems)


class LocalGroup(SeededGroup):
    def __init__(self, envs: Sequence[gym.Env]) -> None:
        self.size, self.example = len(envs), envs[0]
        self._envs = [SeededEnv(env) for env in envs]

    def _call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        pairs = zip(self._envs, arguments, strict=True)
        return [getattr(env, method)(*values) for env, values in pairs]

    def _step(self, actions: np.ndarray) -> list[Outcome]:
        return [env.step(actions[number]) for number, env in enumerate(self._envs)]
