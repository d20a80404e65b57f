"""The settings of the replay actor-critic."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tfrl.settings.agent import OffPolicySettings, Presets
from tfrl.settings.fields import inherited, setting


@dataclass(frozen=True)
class ReplayActorCriticSettings(OffPolicySettings):
    app = "replay_ac"
    acts_in = "discrete"
    family_presets: ClassVar[Presets] = {"box2d": {"train_every": 20}}

    hidden: tuple[int, ...] = inherited(OffPolicySettings, "hidden", (64, 64))
    batch_size: int = inherited(OffPolicySettings, "batch_size", 32)
    warmup_steps: int = inherited(OffPolicySettings, "warmup_steps", 1_000)
    train_every: int | Literal["episode"] = inherited(OffPolicySettings, "train_every", 1)
    replay_capacity: int = inherited(OffPolicySettings, "replay_capacity", 50_000)
    critic_learning_rate: float | None = setting(
        None, "The critic's step size. By default, learning_rate.", above=0
    )
    entropy_bonus: float = setting(0.01, "The weight of the policy's entropy.", at_least=0)
    ratio_clip: float = setting(
        1.0, "The largest importance ratio between the policy and the one that acted.", above=0
    )
