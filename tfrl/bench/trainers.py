"""An algorithm in each library, with the same networks, batch, schedule and exploration."""

import importlib
from typing import Any

import gymnasium as gym
import numpy as np

import tfrl
from tfrl.settings.benchmarks import TrainBenchSettings
from tfrl.settings.catalog import AGENTS

PEERS = {"sb3": "stable_baselines3", "sbx": "sbx"}
WARMUP_STEPS = 1_000
_ENDLESS = 10**9
_TAU, _NOISE, _EPSILON, _TARGET_EVERY = 0.005, 0.1, 0.05, 250
_EPOCHS = 10
_SHARED = {"learning_rate": 3e-4, "gamma": 0.99, "seed": 0}
# These undo what a family's preset would add to the algorithm that the peers have.
_OURS: dict[str, dict[str, Any]] = {
    "ddpg": {
        "tau": _TAU,
        "noise_scale": _NOISE,
        "critic_layer_norm": False,
        "normalize_obs": False,
    },
    "ppo": {
        "epochs": _EPOCHS,
        "normalize_obs": False,
        "normalize_rewards": False,
        "learning_rate_decay": 0.0,
        "initial_std": 1.0,
    },
    "dqn": {
        "epsilon": _EPSILON,
        "epsilon_final": None,
        "target_every": _TARGET_EVERY,
        "n_step": 1,
        "double": False,
        "dueling": False,
        "huber_delta": 1.0,
        "learning_rate_decay": 0.0,
    },
}
_VARIANTS: dict[str, dict[str, Any]] = {
    "tfrl": {},
    "tfrl_graph": {"compile": "graph"},
    "tfrl_eager": {"compile": "eager"},
    "tfrl_prioritized": {"sampler": "prioritized"},
}


def train_forever(
    library: str, env: gym.Env, settings: TrainBenchSettings, capacity: int, scratch: str
) -> None:
    if library in PEERS:
        _peer(library, env, settings, capacity).learn(_ENDLESS)
        return
    schedule = {
        "train_every": settings.train_every,
        "updates_per_call": settings.updates_per_call or settings.train_every,
        "warmup_steps": WARMUP_STEPS,
        "replay_capacity": capacity,
    }
    agent = AGENTS[settings.app].agent_class()(
        env,
        hidden=settings.hidden,
        batch_size=settings.batch_size,
        **({"rollout_steps": settings.train_every} if settings.app == "ppo" else schedule),
        **_SHARED,
        **_OURS[settings.app],
        **_VARIANTS[library],
    )
    # It writes its logs, as a user's run would. The peers write none.
    tfrl.train(agent, env, _ENDLESS, scratch, eval_episodes=0, checkpoint_every=0, progress=False)


def _peer(library: str, env: gym.Env, settings: TrainBenchSettings, capacity: int) -> Any:
    from stable_baselines3.common.noise import NormalActionNoise

    if library == "sbx":
        _let_sbx_import()
    updates = settings.updates_per_call or settings.train_every
    network: dict[str, Any] = {"net_arch": list(settings.hidden)}
    is_cnn = len(env.observation_space.shape or ()) == 3
    if is_cnn and library == "sb3":  # its first dense layer is the extractor's
        first, *rest = settings.hidden
        network = {"net_arch": rest, "features_extractor_kwargs": {"features_dim": first}}
    own: dict[str, Any] = {
        "train_freq": settings.train_every,
        "gradient_steps": updates,
        "learning_starts": WARMUP_STEPS,
        "buffer_size": capacity,
    }
    if settings.app == "ppo":
        own = {"n_steps": settings.train_every, "n_epochs": _EPOCHS}
    elif settings.app == "dqn":
        own |= {
            "exploration_initial_eps": _EPSILON,
            "exploration_final_eps": _EPSILON,
            "target_update_interval": _TARGET_EVERY * settings.train_every // updates,
        }
    else:
        zeros = np.zeros(env.action_space.shape or ())
        own |= {"tau": _TAU, "action_noise": NormalActionNoise(zeros, zeros + _NOISE)}
        if library == "sbx":
            own["qf_learning_rate"] = _SHARED["learning_rate"]
    return getattr(importlib.import_module(PEERS[library]), settings.app.upper())(
        "CnnPolicy" if is_cnn else "MlpPolicy",
        env,
        policy_kwargs=network,
        batch_size=settings.batch_size,
        device="cpu",
        **_SHARED,
        **own,
    )


def _let_sbx_import() -> None:
    # SBX asks for tfp-nightly, whose files are also those of tensorflow-probability. If pip wrote
    # the release last, it looks for this table where JAX no longer keeps it.
    import jax

    jax.interpreters.xla.pytype_aval_mappings = jax.core.pytype_aval_mappings
