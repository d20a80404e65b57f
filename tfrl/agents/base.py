"""What every agent is: networks, a policy, and a way to learn from the steps that it is shown."""

import abc
import copy
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfrl.compiling import Mode, traced
from tfrl.envs.group import EnvGroup, Step
from tfrl.envs.inspecting import AnyEnv, task_of
from tfrl.errors import UsageError
from tfrl.machine import has_onednn
from tfrl.networks.building import Factory, all_layers, build_network, build_optimizer, follow
from tfrl.policies.encoder import Encoder
from tfrl.policies.observation_sample import ObservationSample
from tfrl.policies.policy import Head, Policy
from tfrl.policies.schedules import linear
from tfrl.random_stream import RandomStream
from tfrl.seeding import derive_seed, host_generator
from tfrl.settings.agent import AgentSettings
from tfrl.spaces.actions import actions_for
from tfrl.spaces.observations import Leaves, ObservationLayout
from tfrl.spaces.task import Task
from tfrl.state import Stateful
from tfrl.state.walk import holds_state

_EXAMPLES = 5
_CONVOLUTIONS = ("Conv", "DepthwiseConv", "SeparableConv")


class Choice(NamedTuple):
    """A batch of actions as the agent stores them, and whatever it stores beside them."""

    action: np.ndarray
    extras: Sequence[np.ndarray] = ()


class Agent(Stateful, abc.ABC):
    """An agent for the spaces of `env`.

    The keyword arguments are its settings, and factories for the networks and optimizers that
    the user wants to replace. Every model, optimizer and variable that `build` sets as an
    attribute is saved with the agent.
    """

    settings_class: ClassVar[type[AgentSettings]]
    settings: AgentSettings
    factory_names: ClassVar[tuple[str, ...]] = ()
    metrics: ClassVar[tuple[str, ...]] = ()
    """What `report` may be given. These are the agent's columns in progress.csv."""
    held_out_states: ClassVar[int] = 0
    """How many states of random play a run keeps for `assess`."""
    saved: ClassVar[tuple[str, ...]] = (
        "steps",
        "horizon",
        "encoder",
        "generator",
        "random",
        "sample",
        "latest",
    )

    def __init__(self, env: AnyEnv | Task, **settings: Any) -> None:
        if keras.backend.backend() != "tensorflow":
            raise UsageError("tfrl needs Keras on TensorFlow. Set KERAS_BACKEND=tensorflow.")
        factories = {name: settings.pop(name, None) for name in self.factory_names}
        self.factories = {name: given for name, given in factories.items() if given is not None}
        self.task = env if isinstance(env, Task) else task_of(env)
        kind = self.settings_class
        kind.refuse_unknown(settings, type(self).__name__)
        self.settings = kind.picked_from(kind.with_presets(self.task.family, settings))
        seed = self.settings.seed
        self.actions = actions_for(self.task.action_space, kind.acts_in, kind.app)
        self.layout = ObservationLayout(self.task.observation_space)
        self.encoder = Encoder(self.layout, self.settings.normalize_obs)
        self.generator = host_generator(seed, "exploration")
        self.random = RandomStream(seed, "updates")
        self.sample = ObservationSample(self.layout)
        self.steps = 0
        self.horizon = 0
        """The steps that schedules span: those of the first run, even if it is extended."""
        self.reported = {name: tf.Variable(0.0, trainable=False) for name in self.metrics}
        self.latest: dict[str, float] = {}
        """The metrics of the latest update."""
        self._examples = self.layout.random(host_generator(seed, "examples"), _EXAMPLES)
        self.example_features = self.encoder(tf, tf.nest.map_structure(tf.constant, self._examples))
        self._networks: list[keras.Model] = []
        self._recipes: dict[int, tuple[Any, ...]] = {}
        self._first_rates: list[tuple[keras.Optimizer, float]] = []

        before = set(vars(self))
        network, head = self.build()
        self._built = [
            n for n, value in vars(self).items() if n not in before and holds_state(value)
        ]
        self.layers = [layer for each in self._networks for layer in all_layers(each)]
        self.mode = self._choose_mode()
        self.convolves = any(
            type(layer).__name__.startswith(_CONVOLUTIONS) for layer in self.layers
        )
        leaves_xla = self.mode == "xla" and self.convolves and has_onednn()
        self.learning_mode: Mode = "graph" if leaves_xla else self.mode
        """That of the networks' passes. Draws and optimizers keep to `mode`."""
        self.policy = Policy(self.encoder, network, head, self.actions, self._examples, self.mode)

    def act(self, observation: Any) -> Any:
        """The deterministic action for one raw observation, or the actions for a batch."""
        obs, is_batch = self.layout.split_one_or_batch(observation)
        self.policy.refresh()
        actions = self.policy.act(obs).astype(self.task.action_space.dtype)
        return actions if is_batch else actions[0]

    # What an algorithm writes, and what it is given to write it with.

    @abc.abstractmethod
    def build(self) -> tuple[keras.Model, Head]:
        """Makes the networks and optimizers. Returns the network that acts, and its head."""

    def network(
        self, name: str, default: Factory, outputs: int, size: int | None = None, inputs: Any = None
    ) -> keras.Model:
        """A new network from the user's factory of this name, or else from `default`.

        The factory is given the shape of the features and `size`, by default `outputs`.
        """
        arguments = (copy.copy(self.encoder.shape), outputs if size is None else size)
        inputs = self.example_features if inputs is None else inputs
        return self._new_network(
            name, self.factories.get(name, default), arguments, inputs, outputs
        )

    def target_of(self, network: keras.Model) -> keras.Model:
        """A second network like `network`, which starts with the same weights."""
        target = self._new_network(*self._recipes[id(network)])
        follow(target, network, tau=1)
        return target

    def optimizer(
        self, name: str, network: Any, learning_rate: float, epsilon: float | None = None
    ) -> keras.Optimizer:
        """The user's optimizer of this name, or else Adam, built for the network."""
        if name in self.factories:
            return build_optimizer(name, self.factories[name], network)
        adam = keras.optimizers.Adam(learning_rate, epsilon=epsilon or self.settings.adam_epsilon)
        adam.build(network.trainable_variables)
        self._first_rates.append((adam, learning_rate))
        return adam

    def descend(
        self, tape: tf.GradientTape, loss: tf.Tensor, network: Any, optimizer: keras.Optimizer
    ) -> None:
        """One step down `loss`, and down the penalties of the network's own regularizers."""
        variables = network.trainable_variables
        if getattr(network, "losses", None):
            with tape:
                loss += tf.add_n(network.losses)
        gradients = tape.gradient(loss, [variable.value for variable in variables])

        def apply(gradients: list[tf.Tensor]) -> None:
            if self.settings.max_grad_norm:
                gradients, _ = tf.clip_by_global_norm(gradients, self.settings.max_grad_norm)
            optimizer.apply(gradients, variables)

        traced(apply, self.mode if self.learning_mode != self.mode else "graph")(gradients)

    def report(self, **metrics: tf.Tensor) -> None:
        for name, value in metrics.items():
            self.reported[name].assign(value)

    # What a training run calls.

    def start(self, envs: EnvGroup, steps: int) -> None:
        """Gets ready for a run of `steps` steps in `envs`."""
        self.task.check_fits(task_of(envs))
        self.horizon = self.horizon or steps
        self.policy.refresh()

    @abc.abstractmethod
    def explore(self, obs: Leaves) -> Choice: ...

    @abc.abstractmethod
    def observe(self, obs: Leaves, choice: Choice, step: Step) -> None:
        """Takes in a step of every copy of the environment, and learns if it is time to."""

    def after_borrowing(self) -> None:
        """Refuses borrowed parts that are of no use."""

    def as_learnt(self, step: Step) -> Step:
        """The step with the rewards and the ends of returns that `observe` is to see."""
        if self.settings.clip_rewards:
            step = step._replace(reward=[min(1.0, max(-1.0, each)) for each in step.reward])
        if self.settings.terminal_on_life_loss and any(step.life_lost):
            step = step._replace(
                terminated=list(map(operator.or_, step.terminated, step.life_lost))
            )
        return step

    def assess(self, obs: Leaves) -> dict[str, float]:
        """What an evaluation logs about the held-out states."""
        return {}

    def images(self) -> dict[str, np.ndarray]:
        """Pictures for TensorBoard, grey or in colour, with values in [0, 1]."""
        return {}

    def borrowed(self) -> dict[str, str]:
        """The saved attributes that a new run takes from other runs, and where those are."""
        return {}

    def begin_episodes(self, envs: Sequence[int]) -> None:
        """These copies of the environment are at the start of an episode."""

    @property
    @abc.abstractmethod
    def experience(self) -> Stateful:
        """What a run needs in order to go on, and a policy does not."""

    def experience_bytes(self, steps: int) -> int:
        return 0

    def saved_names(self) -> list[str]:
        return super().saved_names() + self._built

    def after_restore(self) -> None:
        self.report(**{name: self.latest.get(name, 0.0) for name in self.metrics})
        self.policy.refresh()

    def _decay_learning_rates(self, step: tf.Tensor, horizon: tf.Tensor) -> None:
        """For a base to call in compiled code, before its updates."""
        if decay := self.settings.learning_rate_decay:
            for optimizer, rate in self._first_rates:
                optimizer.learning_rate = linear(tf, rate, rate * (1 - decay), step, horizon)

    def _new_network(self, name: str, *recipe: Any) -> keras.Model:
        seed = derive_seed(self.settings.seed, "network", len(self._networks))
        network = build_network(name, *recipe, seed)  # type: ignore[call-arg]
        taken = {id(weight) for each in self._networks for weight in each.weights}
        if any(id(weight) in taken for weight in network.weights):
            raise UsageError(f"{name} must make new layers each time that it is called.")
        self._networks.append(network)
        self._recipes[id(network)] = (name, *recipe)
        return network

    def _choose_mode(self) -> Mode:
        if self.settings.compile != "auto":
            return self.settings.compile
        return "xla" if all(layer.supports_jit for layer in self.layers) else "graph"
