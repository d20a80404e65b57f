"""The agents that tfrl ships, by the names of their apps."""

import importlib
from typing import Any, NamedTuple

from tfrl.settings.agent import AgentSettings
from tfrl.settings.continuous import DDPGSettings, SACSettings, TD3Settings
from tfrl.settings.replay_ac import ReplayActorCriticSettings


class Entry(NamedTuple):
    class_name: str
    settings: type[AgentSettings]
    summary: str

    def agent_class(self) -> Any:
        """Imports the agent, and with it TensorFlow."""
        return getattr(importlib.import_module("tfrl"), self.class_name)


AGENTS = {
    entry.settings.app: entry
    for entry in [
        Entry("DDPG", DDPGSettings, "Train DDPG, for continuous actions."),
        Entry("TD3", TD3Settings, "Train TD3, for continuous actions."),
        Entry("SAC", SACSettings, "Train soft actor-critic, for continuous actions."),
        Entry(
            "ReplayActorCritic",
            ReplayActorCriticSettings,
            "Train an actor-critic from replay, for discrete actions.",
        ),
    ]
}
