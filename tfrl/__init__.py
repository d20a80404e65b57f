"""Reinforcement learning on TensorFlow 2 and Keras 3.

Names load on first use, so that `import tfrl` does not import TensorFlow. It registers the mazes
with Gymnasium.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from tfrl.agents.a2c import A2C
    from tfrl.agents.alphazero import AlphaZero
    from tfrl.agents.dagger import DAgger
    from tfrl.agents.ddpg import DDPG
    from tfrl.agents.dqn import DQN
    from tfrl.agents.imagined_dqn import ImaginedDQN
    from tfrl.agents.meta_rainbow import MetaRainbow
    from tfrl.agents.multi_dqn import MultiDQN
    from tfrl.agents.multi_ppo import MultiPPO
    from tfrl.agents.off_policy import OffPolicyAgent
    from tfrl.agents.pi_iw import PiIW
    from tfrl.agents.ppo import PPO
    from tfrl.agents.qr_dqn import QRDQN
    from tfrl.agents.rainbow import Rainbow
    from tfrl.agents.replay_ac import ReplayActorCritic
    from tfrl.agents.sac import SAC
    from tfrl.agents.td3 import TD3
    from tfrl.cli.main import run_app
    from tfrl.envs.making import make_env
    from tfrl.errors import Error, ExportError, StorageError, TrainingError, UsageError
    from tfrl.networks.building import follow
    from tfrl.networks.defaults import observation_network
    from tfrl.networks.noisy import NoisyDense
    from tfrl.replay.batch import Batch
    from tfrl.replay.buffer import ReplayBuffer
    from tfrl.replay.hindsight import Hindsight
    from tfrl.replay.samplers import Prioritized, RewardBuckets, Uniform
    from tfrl.run.evaluation import evaluate
    from tfrl.run.events import Episode, Evaluation
    from tfrl.run.exporting import export
    from tfrl.run.loading import load
    from tfrl.run.training import train
    from tfrl.settings.agent import OffPolicySettings
    from tfrl.settings.fields import setting

__version__ = "0.1.0"

__all__ = [
    "A2C",
    "DDPG",
    "DQN",
    "PPO",
    "QRDQN",
    "SAC",
    "TD3",
    "AlphaZero",
    "Batch",
    "DAgger",
    "Episode",
    "Error",
    "Evaluation",
    "ExportError",
    "Hindsight",
    "ImaginedDQN",
    "MetaRainbow",
    "MultiDQN",
    "MultiPPO",
    "NoisyDense",
    "OffPolicyAgent",
    "OffPolicySettings",
    "PiIW",
    "Prioritized",
    "Rainbow",
    "ReplayActorCritic",
    "ReplayBuffer",
    "RewardBuckets",
    "StorageError",
    "TrainingError",
    "Uniform",
    "UsageError",
    "evaluate",
    "export",
    "follow",
    "load",
    "make_env",
    "observation_network",
    "run_app",
    "setting",
    "train",
]

_HOMES = {
    "agents.a2c": ("A2C",),
    "agents.alphazero": ("AlphaZero",),
    "agents.dagger": ("DAgger",),
    "agents.ddpg": ("DDPG",),
    "agents.dqn": ("DQN",),
    "agents.imagined_dqn": ("ImaginedDQN",),
    "agents.meta_rainbow": ("MetaRainbow",),
    "agents.multi_dqn": ("MultiDQN",),
    "agents.multi_ppo": ("MultiPPO",),
    "agents.off_policy": ("OffPolicyAgent",),
    "agents.pi_iw": ("PiIW",),
    "agents.ppo": ("PPO",),
    "agents.qr_dqn": ("QRDQN",),
    "agents.rainbow": ("Rainbow",),
    "agents.replay_ac": ("ReplayActorCritic",),
    "agents.sac": ("SAC",),
    "agents.td3": ("TD3",),
    "cli.main": ("run_app",),
    "envs.making": ("make_env",),
    "errors": ("Error", "ExportError", "StorageError", "TrainingError", "UsageError"),
    "networks.building": ("follow",),
    "networks.defaults": ("observation_network",),
    "networks.noisy": ("NoisyDense",),
    "replay.batch": ("Batch",),
    "replay.buffer": ("ReplayBuffer",),
    "replay.hindsight": ("Hindsight",),
    "replay.samplers": ("Prioritized", "RewardBuckets", "Uniform"),
    "run.loading": ("load",),
    "run.evaluation": ("evaluate",),
    "run.events": ("Episode", "Evaluation"),
    "run.exporting": ("export",),
    "run.training": ("train",),
    "settings.agent": ("OffPolicySettings",),
    "settings.fields": ("setting",),
}

for _version in range(4):
    gymnasium.register(
        f"tfrl/KeyDoor-v{_version}",
        "tfrl.envs.mazes:KeyDoor",
        max_episode_steps=200,
        kwargs={"version": _version},
    )
gymnasium.register("tfrl/Corridor-v0", "tfrl.envs.mazes:Corridor", max_episode_steps=200)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"tfrl.{module}"), name)
        raise AttributeError(f"module 'tfrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
