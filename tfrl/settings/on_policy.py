"""The settings of the agents that learn from rollouts."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tfrl.settings.agent import (
    ATARI_LEARNING,
    AgentSettings,
    CriticSettings,
    OffPolicySettings,
    Presets,
)
from tfrl.settings.fields import inherited, setting

_IMAGES = {
    "activation": "relu",
    "normalize_rewards": False,
    "entropy_bonus": 0.01,
    "eval_every": 250_000,
    "checkpoint_every": 250_000,
}
_ATARI = {**ATARI_LEARNING, **_IMAGES, "steps": 10_000_000, "hidden": (512,)}
_MINATAR = {**_IMAGES, "steps": 5_000_000, "hidden": (128,)}
_LONG = {"steps": 1_000_000, "eval_every": 50_000, "checkpoint_every": 100_000}


@dataclass(frozen=True)
class OnPolicySettings(CriticSettings):
    acts_in = "any"

    hidden: tuple[int, ...] = inherited(AgentSettings, "hidden", (64, 64))
    optimizer_epsilon: float = inherited(AgentSettings, "optimizer_epsilon", 1e-5)
    max_grad_norm: float | None = inherited(AgentSettings, "max_grad_norm", 0.5)
    normalize_obs: bool = inherited(AgentSettings, "normalize_obs", True)
    activation: Literal["tanh", "relu"] = setting(
        "tanh", "That of the hidden layers.", of_network=True
    )
    rollout_steps: int = setting(
        2048, "Steps of each copy of the environment in a rollout.", at_least=1, at_most=1_000_000
    )
    episode_ends_rollout: bool = setting(
        False, "End a rollout early, as soon as any copy's episode ends."
    )
    gae_lambda: float = setting(
        0.95, "Advantages go from one-step at 0 to Monte Carlo at 1.", at_least=0, at_most=1
    )
    normalize_advantages: bool = setting(True, "Give a batch's advantages mean 0 and deviation 1.")
    normalize_rewards: bool = setting(
        True, "Learn from rewards divided by the deviation of the discounted return."
    )
    entropy_bonus: float = setting(0.0, "The weight of the policy's entropy.", at_least=0)
    distribution: Literal["gaussian", "beta"] = setting(
        "gaussian", "The policy for continuous actions.", of_network=True
    )
    initial_std: float = setting(
        0.6, "gaussian: the deviation at the start, as a share of half the action range.", above=0
    )

    def idle(self) -> dict[str, str]:
        beta = {"initial_std": "with distribution=beta"} if self.distribution == "beta" else {}
        return super().idle() | beta


@dataclass(frozen=True)
class A2CSettings(OnPolicySettings):
    app = "a2c"
    presets: ClassVar[Presets] = {
        "episodic": {
            "num_envs": 1,
            "episode_ends_rollout": True,
            "rollout_steps": 1_000,
            "critic_updates": 10,
            "tau": 0.1,
            "distribution": "beta",
            "learning_rate": 3e-3,
            "normalize_advantages": True,
        }
    }
    family_presets: ClassVar[Presets] = {
        "classic": {"steps": 200_000, "num_envs": 8, "rollout_steps": 16},
        "box2d": {**_LONG, "num_envs": 8, "rollout_steps": 16},
        "minatar": {**_MINATAR, "num_envs": 16, "rollout_steps": 5},
        "atari": {**_ATARI, "num_envs": 16, "rollout_steps": 5, "learning_rate": 7e-4},
    }

    rollout_steps: int = inherited(OnPolicySettings, "rollout_steps", 32)
    learning_rate_decay: float = inherited(AgentSettings, "learning_rate_decay", 0.9)
    normalize_advantages: bool = inherited(OnPolicySettings, "normalize_advantages", False)
    critic_updates: int = setting(
        1, "The critic's updates on a rollout.", at_least=1, at_most=10_000
    )
    tau: float = setting(
        1.0,
        "How far a target critic moves in each of them. At 1 there is none.",
        above=0,
        at_most=1,
    )

    def rows_in_update(self, copies: int) -> int:
        return self.rollout_steps * copies


@dataclass(frozen=True)
class PPOSettings(OnPolicySettings):
    app = "ppo"
    family_presets: ClassVar[Presets] = {
        "box2d": {**_LONG, "gamma": 0.999, "gae_lambda": 0.98, "entropy_bonus": 0.01},
        "mujoco": _LONG,
        "minatar": {
            **_MINATAR,
            "num_envs": 16,
            "rollout_steps": 128,
            "epochs": 4,
            "batch_size": 256,
        },
        "atari": {
            **_ATARI,
            "num_envs": 8,
            "rollout_steps": 128,
            "epochs": 4,
            "batch_size": 256,
            "clip_range": 0.1,
            "learning_rate": 2.5e-4,
        },
    }

    learning_rate: float = inherited(AgentSettings, "learning_rate", 3e-4)
    learning_rate_decay: float = inherited(AgentSettings, "learning_rate_decay", 0.9)
    batch_size: int = inherited(OffPolicySettings, "batch_size", 64)
    epochs: int = setting(10, "Passes over a rollout.", at_least=1, at_most=10_000)
    clip_range: float = setting(
        0.2, "How far an action's probability ratio may go from 1 and still gain.", above=0
    )
    critic_epochs: int | None = setting(
        None, "The critic's passes. By default, epochs.", at_least=1, at_most=10_000
    )
    critic_batch_size: int | None = setting(
        None, "Rows in an update of the critic. By default, batch_size.", at_least=1, at_most=65_536
    )

    def rows_in_update(self, copies: int) -> int:
        return self.batch_size
