"""An off-policy agent's replay buffer, and the count of the updates that it owes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfrl.agents.base import Choice
from tfrl.compiling import Mode
from tfrl.envs.group import EnvGroup, Step
from tfrl.envs.inspecting import reward_function, task_of
from tfrl.replay.hindsight import Hindsight
from tfrl.replay.samplers import Prioritized, RewardBuckets, Sampler, Uniform
from tfrl.replay.schema import Schema
from tfrl.replay.store import Shape, Store
from tfrl.settings.agent import OffPolicySettings
from tfrl.spaces.observations import Leaves
from tfrl.state import Stateful

_MOST_STAGED_ROWS = 1024


class Experience(Stateful):
    saved = ("store", "steps", "paid")

    def __init__(
        self,
        settings: OffPolicySettings,
        envs: EnvGroup,
        example: tuple[Leaves, np.ndarray, Leaves],
        mode: Mode,
    ) -> None:
        """`example` is a batch of observations, of actions and of extras."""
        self._settings = settings
        self.steps = 0
        self.paid = 0
        self._frames = task_of(envs).env.frame_stack
        obs, action, extras = example
        schema = Schema.of_example(self._newest_frames(obs), action, extras, leading_axes=1)
        self._names = [field.path[1] for field in schema.observations]
        shape = Shape(
            settings.replay_capacity, settings.n_step, settings.gamma, None, self._frames, envs.size
        )
        hindsight = None
        if settings.hindsight:
            hindsight = Hindsight(reward_function(envs), settings.hindsight, settings.n_goals)
        every = _MOST_STAGED_ROWS if settings.train_every == "episode" else settings.train_every
        # The rows between two learning calls, so that each call carries them in itself.
        staged = math.ceil(min(every, _MOST_STAGED_ROWS) / envs.size) * envs.size
        self._store = Store(
            schema, shape, _sampler(settings), hindsight, settings.seed, mode, staged
        )
        self._waiting: list[tuple[Leaves, Choice, Step]] = []
        self._most_waiting = max(1, self._store.staged_rows // envs.size)

    @property
    def store(self) -> Store:
        """The buffer, with every step that has been added."""
        if self._waiting:
            self._stage()
        return self._store

    def add(self, obs: Leaves, choice: Choice, step: Step) -> int:
        """Takes a step of every copy that took one. Returns the updates that are now due."""
        # Its arrays are never written to again, and many steps are staged faster than one by one.
        self._waiting.append((obs, choice, step))
        if len(self._waiting) >= self._most_waiting:
            self._stage()
        before, self.steps = self.steps, self.steps + len(step.stepped)
        every = self._settings.train_every
        is_due = bool(step.ended) if every == "episode" else before // every < self.steps // every
        return self._pay() if is_due else 0

    def _stage(self) -> None:
        obs, choices, steps = zip(*self._waiting, strict=True)
        self._waiting.clear()
        copies = self._store.ring.num_envs
        rows = [turn * copies + env for turn, step in enumerate(steps) for env in step.stepped]

        def joined(parts: Iterable[Any]) -> np.ndarray:
            return np.concatenate(list(parts))[rows]

        def frames(batches: Sequence[Leaves]) -> list[np.ndarray]:
            newest = list(map(self._newest_frames, batches))
            return [joined(batch[name] for batch in newest) for name in self._names]

        arrays = [
            *frames(obs),
            joined(choice.action for choice in choices),
            *map(joined, zip(*(choice.extras for choice in choices), strict=True)),
            [step.reward[env] for step in steps for env in step.stepped],
            *frames([step.next_obs for step in steps]),
        ]
        terminated = [step.terminated[env] for step in steps for env in step.stepped]
        truncated = [step.truncated[env] for step in steps for env in step.stepped]
        self._store.stage([row % copies for row in rows], arrays, terminated, truncated)

    def _pay(self) -> int:
        settings = self._settings
        learning_steps = self.steps - settings.warmup_steps
        if learning_steps <= 0:
            return 0
        # The small term keeps 0.29 * 100 from falling short of 29.
        owed = math.floor(learning_steps * settings.updates_per_step + 1e-6) - self.paid
        updates = settings.updates_per_call or owed
        self.paid += updates
        return updates

    def _newest_frames(self, obs: Leaves) -> Leaves:
        if self._frames == 1:
            return obs
        return {name: x[..., -(x.shape[-1] // self._frames) :] for name, x in obs.items()}


def _sampler(settings: OffPolicySettings) -> Sampler:
    if settings.sampler == "prioritized":
        return Prioritized(settings.priority_alpha, settings.priority_beta)
    if settings.sampler == "buckets":
        return RewardBuckets(settings.bucket_threshold, settings.bucket_share)
    return Uniform()
