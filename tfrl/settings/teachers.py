"""The settings of the agents that learn from an expert or from a planner."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tfrl.settings.agent import AgentSettings, OffPolicySettings, Presets, extended
from tfrl.settings.fields import inherited, setting

_SCREENS = {
    "steps": 1_000_000,
    "eval_every": 50_000,
    "checkpoint_every": 100_000,
    "convolutions": "16:8:4,32:4:2",
}
_PLANNER_PRESETS: Presets = {
    "maze": {**_SCREENS, "eval_episodes": 1},
    "atari": {
        **_SCREENS,
        "steps": 10_000_000,
        "eval_every": 500_000,
        "nodes": 100,
        "replay_capacity": 10_000,
        "learning_rate": 5e-4,
    },
}


@dataclass(frozen=True)
class ImitationSettings(AgentSettings):
    distributes = False

    batch_size: int = inherited(OffPolicySettings, "batch_size", 32)
    replay_capacity: int = setting(1_000_000, "Rows that the data set keeps.", at_least=1)

    def rows_in_update(self, copies: int) -> int:
        return self.batch_size


@dataclass(frozen=True)
class DAggerSettings(ImitationSettings):
    app = "dagger"
    acts_in = "any"
    family_presets: ClassVar[Presets] = {
        "classic": {"normalize_obs": True},
        "mujoco": {"normalize_obs": True, "updates_per_call": 1_000, "batch_size": 128},
        "maze": {"replay_capacity": 100_000},
        "atari": {"replay_capacity": 100_000, "updates_per_call": 200, "hidden": (512,)},
    }

    hidden: tuple[int, ...] = inherited(AgentSettings, "hidden", (64, 64))
    expert: str | None = setting(
        None, "A run directory, an export folder, a SavedModel or a .tflite file.", may_change=True
    )
    random_episodes: int = setting(2, "Episodes of random actions at the start.", at_least=0)
    updates_per_call: int = setting(
        10, "Updates after each episode.", at_least=1, at_most=1_000_000
    )

    def idle(self) -> dict[str, str]:
        names = ("gamma", "clip_rewards", "terminal_on_life_loss")
        return dict.fromkeys(names, "in dagger, which learns from no reward")


@dataclass(frozen=True)
class PlannerSettings(ImitationSettings):
    acts_in = "discrete"
    family_presets: ClassVar[Presets] = _PLANNER_PRESETS
    family_env_kwargs: ClassVar[Presets] = {"atari": {"repeat_action_probability": 0}}

    hidden: tuple[int, ...] = inherited(AgentSettings, "hidden", (256,))
    learning_rate: float = inherited(AgentSettings, "learning_rate", 7e-4)
    optimizer_epsilon: float = inherited(AgentSettings, "optimizer_epsilon", 0.1)
    max_grad_norm: float | None = inherited(AgentSettings, "max_grad_norm", 40.0)
    replay_capacity: int = inherited(ImitationSettings, "replay_capacity", 1_000)
    updates_per_call: int = setting(1, "Updates after each plan.", at_least=1, at_most=1_000_000)
    l2_penalty: float = setting(1e-3, "The weight of half the sum of squared weights.", at_least=0)
    nodes: int = setting(50, "The most new nodes in a plan.", at_least=1, at_most=1_000_000)
    cache_subtree: bool = setting(True, "Keep the chosen action's subtree for the next plan.")


@dataclass(frozen=True)
class PiIWSettings(PlannerSettings):
    app = "pi_iw"
    family_presets: ClassVar[Presets] = extended(_PLANNER_PRESETS, atari={"tiles": 14})

    features: Literal["dynamic", "basic"] = setting(
        "dynamic", "The last hidden layer's units, on or off; or the colours in each tile."
    )
    tiles: int = setting(10, "basic: tiles along each side of the image.", at_least=1, at_most=84)

    def idle(self) -> dict[str, str]:
        return {} if self.features == "basic" else {"tiles": "without features=basic"}


@dataclass(frozen=True)
class AlphaZeroSettings(PlannerSettings):
    app = "alphazero"
    family_presets: ClassVar[Presets] = extended(
        _PLANNER_PRESETS,
        classic={
            "steps": 500_000,
            "eval_every": 50_000,
            "checkpoint_every": 100_000,
            "hidden": (64, 64),
            "normalize_obs": True,
            "nodes": 15,
            "updates_per_call": 4,
            "batch_size": 64,
            "replay_capacity": 10_000,
            "optimizer_epsilon": 1e-6,
            "l2_penalty": 1e-4,
            "learning_rate_decay": 0.9,
        },
    )

    exploration: float = setting(0.5, "PUCT's weight on the prior.", at_least=0)
    dirichlet_alpha: float = setting(0.03, "The concentration of the root's noise.", above=0)
    dirichlet_share: float = setting(
        0.25, "The noise's share of the root's prior.", at_least=0, at_most=1
    )
