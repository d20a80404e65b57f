"""The settings of the replay actor-critic."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tfrl.settings.agent import ATARI_LEARNING, ActorCriticSettings, Presets
from tfrl.settings.fields import inherited, setting


@dataclass(frozen=True)
class ReplayActorCriticSettings(ActorCriticSettings):
    app = "replay_ac"
    acts_in = "discrete"
    family_presets: ClassVar[Presets] = {
        "classic": {"entropy_bonus": 1.0, "learning_rate": 3e-4, "critic_learning_rate": 1e-3},
        "box2d": {
            "train_every": 20,
            "entropy_bonus": 0.05,
            "learning_rate": 2e-4,
            "critic_learning_rate": 1e-3,
            "learning_rate_decay": 0.9,
        },
        "atari": ATARI_LEARNING,
    }

    hidden: tuple[int, ...] = inherited(ActorCriticSettings, "hidden", (64, 64))
    batch_size: int = inherited(ActorCriticSettings, "batch_size", 32)
    warmup_steps: int = inherited(ActorCriticSettings, "warmup_steps", 1_000)
    train_every: int | Literal["episode"] = inherited(ActorCriticSettings, "train_every", 1)
    replay_capacity: int = inherited(ActorCriticSettings, "replay_capacity", 50_000)
    tau: float = inherited(ActorCriticSettings, "tau", 0.01)
    entropy_bonus: float = setting(0.1, "The weight of the policy's entropy.", at_least=0)
    ratio_clip: float = setting(
        1.0, "The largest importance ratio between the policy and the one that acted.", above=0
    )
