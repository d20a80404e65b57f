"""The settings of the off-policy agents for continuous actions."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tfrl.settings.agent import OffPolicySettings, Presets
from tfrl.settings.fields import setting

_FETCH = {
    "warmup_steps": 1_000,
    "gamma": 0.95,
    "normalize_obs": True,
    "eval_episodes": 50,
}


@dataclass(frozen=True)
class ActorCriticSettings(OffPolicySettings):
    acts_in = "continuous"
    family_presets: ClassVar[Presets] = {"classic": {"warmup_steps": 1_000}, "fetch": _FETCH}

    critic_learning_rate: float | None = setting(
        None, "The critic's step size. By default, learning_rate.", above=0
    )
    tau: float = setting(
        0.005, "How far the target networks move in an update.", above=0, at_most=1
    )
    layer_norm: bool = setting(False, "Normalise the critic's hidden layers.")


@dataclass(frozen=True)
class DDPGSettings(ActorCriticSettings):
    app = "ddpg"
    presets: ClassVar[Presets] = {
        "episodic": {
            "train_every": "episode",
            "hidden": (400, 300),
            "batch_size": 100,
            "tau": 0.01,
            "learning_rate": 1e-4,
            "critic_learning_rate": 1e-3,
            "noise": "ou",
            "noise_scale": 0.2,
        }
    }

    noise: Literal["gaussian", "ou"] = setting(
        "gaussian", "Exploration noise: independent, or Ornstein-Uhlenbeck."
    )
    noise_scale: float = setting(
        0.1, "The noise's deviation, as a share of half the action range.", at_least=0
    )
