"""The base of the agents that learn from replay.

An algorithm writes `build`, `behave` and `update`. This writes the staged rows, draws, updates and
sets priorities, many times over, in one compiled call.
"""

import abc
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfrl.agents.base import Agent, Choice
from tfrl.agents.experience import Experience
from tfrl.agents.recorder import Example
from tfrl.compiling import Compiled, Mode, repeat, to_host, traced
from tfrl.envs.group import EnvGroup, Step
from tfrl.envs.inspecting import task_of
from tfrl.errors import TrainingError, UsageError
from tfrl.networks.noisy import noise_from, noise_size
from tfrl.policies.schedules import linear
from tfrl.replay.batch import Batch
from tfrl.replay.ring import ring_bytes
from tfrl.replay.samplers import Prioritized
from tfrl.settings.agent import OffPolicySettings
from tfrl.spaces import array_ops
from tfrl.spaces.array_ops import Array, Ops
from tfrl.spaces.observations import Leaves, batch_size

_PRIORITY_FLOOR = 1e-6  # a row with no error must not drop out for good
_MOST_HOST_BATCHES = 64


class OffPolicyAgent(Agent):
    settings: OffPolicySettings
    extra_columns: ClassVar[tuple[str, ...]] = ()
    """Float32 numbers that `explore` stores with each action, in alphabetical order."""
    needs_graph_loop: ClassVar[bool] = False
    """Whether `update_once` has a part that XLA cannot compile."""
    now: tuple[tf.Tensor, tf.Tensor]
    """Inside a learning call: the step, and the steps that schedules span."""
    saved = ("updates",)

    def __init__(self, env: Any, **settings: Any) -> None:
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        """The updates made so far."""
        self._experience: Experience | None = None
        super().__init__(env, **settings)

    def behave(self, outputs: np.ndarray) -> np.ndarray:
        """The exploring actions for the acting network's outputs, in NumPy.

        By default the deterministic ones, which leaves exploring to `epsilon`.
        """
        return self.policy.head(array_ops, outputs)

    @abc.abstractmethod
    def update(self, batch: Batch) -> tf.Tensor:
        """One update from a batch whose observations are features. Returns each row's error."""

    @property
    def experience(self) -> Experience:
        assert self._experience is not None, "start comes first"
        return self._experience

    @property
    def epsilon(self) -> float:
        """The chance of a random action at this step."""
        if self.steps < self.settings.warmup_steps:
            return 1.0
        return self.epsilon_at(array_ops, self.steps, self.horizon)

    def epsilon_at(self, ops: Ops, step: Array, horizon: Array) -> Array:
        settings = self.settings
        if settings.epsilon_final is None:
            return settings.epsilon
        span = settings.epsilon_steps or horizon
        return linear(ops, settings.epsilon, settings.epsilon_final, step, span)

    def start(self, envs: EnvGroup, steps: int) -> None:
        super().start(envs, steps)
        if self._experience is None:
            extras = {name: np.zeros(1, np.float32) for name in self.extra_columns}
            example = (
                self.layout.zeros(1),
                self.actions.random(np.random.default_rng(0), 1),
                extras,
            )
            self._experience = self.new_experience(envs, example)
            self._learning_call = self._compile()
        shape = self._experience.store.shape
        if (shape.envs, shape.frame_stack) != (envs.size, task_of(envs).frames):
            raise UsageError(
                f"This agent's replay buffer was made for num_envs={shape.envs} and "
                f"frame_stack={shape.frame_stack}. Go on with the same, or make a new agent."
            )

    def new_experience(self, envs: EnvGroup, example: Example) -> Experience:
        return Experience(self.settings, envs, example, self.mode, task_of(envs).frames)

    def experience_bytes(self, steps: int) -> int:
        store = self.experience.store
        return ring_bytes(store.schema, min(store.ring.size, len(store) + steps))

    def explore(self, obs: Leaves) -> Choice:
        count, epsilon = batch_size(obs), self.epsilon
        if epsilon == 1:
            return Choice(self.actions.random(self.generator, count))
        at_random = [self.generator.random() < epsilon for _ in range(count)] if epsilon else []
        if sum(at_random) == count:
            return Choice(self.actions.random(self.generator, count))
        action = self.behave(self.policy.exploring_outputs(obs, self.generator))
        if any(at_random):
            action[at_random] = self.actions.random(self.generator, sum(at_random))
        return Choice(action)

    def observe(self, obs: Leaves, choice: Choice, step: Step) -> None:
        self.steps += len(step.stepped)
        if updates := self.experience.add(obs, choice, step):
            self.learn(updates)

    def learn(self, updates: int) -> None:
        """Makes `updates` updates from the replay buffer."""
        self.encoder.publish()
        store = self.experience.store
        while updates:
            now = min(updates, self._host_batches) if store.rewards_on_host else updates
            counts = np.array([now, self.steps, self.horizon], np.int64)
            result = to_host(self._learning_call(counts, *store.take_block()))
            updates -= now
        self.latest = dict(zip(self.metrics, result[: len(self.metrics)].tolist(), strict=True))
        self.policy.load(result[len(self.metrics) + 1 :])
        if not math.isfinite(result[len(self.metrics)]):
            bad = [name for name, value in self.latest.items() if not math.isfinite(value)]
            raise TrainingError(
                f"At step {self.steps:,}, {bad[0] if bad else 'a weight of the policy'} is not "
                "finite. Try a lower learning_rate, smaller rewards, or normalize_obs."
            )

    def update_once(self, batches: list[Batch]) -> None:
        """A turn of the compiled loop, with a batch for each of `settings.horizons`."""
        self.compiled(lambda: self.update_from(batches))

    def after_update(self) -> None:
        """Runs once `updates` has counted an update. Branching is cheaper here than in `update`."""

    def update_from(self, batches: list[Batch]) -> None:
        with self.noisy_layers():
            error = self.update(*batches)
        self.experience.store.sampler.reprioritize(
            batches[0].index, tf.abs(error) + _PRIORITY_FLOOR
        )

    def prepared(self, batch: Batch) -> Batch:
        """A batch from the buffer, as `update` takes it."""
        weight = batch.weight
        if isinstance(self.experience.store.sampler, Prioritized):
            # Or one row of tiny priority, anywhere in the buffer, would shrink every gradient.
            weight = weight / tf.reduce_max(weight)
        obs, next_obs = self.encoder(tf, batch.obs), self.encoder(tf, batch.next_obs)
        return batch._replace(obs=obs, next_obs=next_obs, weight=weight)

    def compiled(self, function: Callable[[], Any], mode: Mode | None = None) -> Any:
        """Calls `function`, compiled by itself if the loop around it is a plain graph."""
        return traced(function, "graph" if self._loops_in_xla else mode or self.learning_mode)()

    def noisy_layers(self) -> AbstractContextManager[None]:
        size = noise_size(self.layers) * (1 + len(self.settings.horizons))
        return noise_from(tf, lambda: self.random.normal([size]))

    def _compile(self) -> Compiled:
        every = self.settings.train_every
        usual = math.inf if every == "episode" else every * self.settings.updates_per_step
        self._host_batches = math.ceil(
            min(self.settings.updates_per_call or usual, _MOST_HOST_BATCHES)
        )
        # Inside one of XLA's loops a convolution is fifteen times slower, and NumPy cannot run.
        self._loops_in_xla = self.mode == "xla" and not (self.convolves or self.needs_graph_loop)
        is_whole = self._loops_in_xla and not self.experience.store.rewards_on_host
        outer = "graph" if self.mode == "xla" and not is_whole else self.mode
        return Compiled(self._learn, outer)

    def _learn(self, counts: tf.Tensor, *block: tf.Tensor) -> tf.Tensor:
        """Returns the metrics, a number that is finite if all is well, and the acting weights."""
        store, settings = self.experience.store, self.settings
        updates, (step, horizon) = counts[0], tf.unstack(tf.cast(counts[1:], tf.float32))
        traced(store.write, self.mode)(*block)
        self.now = step, horizon
        self._decay_learning_rates(step, horizon)
        if isinstance(store.sampler, Prioritized):
            store.sampler.beta = linear(tf, settings.priority_beta, 1.0, step, horizon)
        drawn = None
        if store.rewards_on_host:
            sizes = settings.batch_size, self._host_batches
            drawn = store.draw_horizons(settings.horizons, *sizes, used=updates)
        traced(self._repeat_update, "xla" if self._loops_in_xla else "graph")(updates, drawn)
        metrics = tf.stack([self.reported[name] for name in self.metrics])
        watched = [metrics, *self.policy.network.trainable_variables]
        health = tf.add_n([tf.reduce_sum(each) for each in watched])
        return tf.concat([metrics, [health], self.policy.weights()], 0)

    def _repeat_update(self, updates: tf.Tensor, drawn: list[Batch] | None) -> None:
        def take_turn(turn: tf.Tensor) -> None:
            def draw() -> list[Batch]:
                if drawn is None:
                    store, settings = self.experience.store, self.settings
                    batches = store.draw_horizons(settings.horizons, settings.batch_size)
                else:
                    batches = tf.nest.map_structure(lambda x: tf.gather(x, turn), drawn)
                return list(map(self.prepared, batches))

            self.update_once(self.compiled(draw, self.mode))
            self.updates.assign_add(1)
            self.after_update()

        repeat(updates, take_turn)
