"""DDPG in each library, with the same networks, batch, schedule and noise."""

import importlib
from typing import Any

import gymnasium as gym
import numpy as np

import tfrl
from tfrl.settings.benchmarks import TrainBenchSettings

PEERS = {"sb3": "stable_baselines3", "sbx": "sbx"}
WARMUP_STEPS = 1_000
_ENDLESS = 10**9
_LEARNING_RATE, _TAU, _GAMMA, _NOISE = 3e-4, 0.005, 0.99, 0.1
_VARIANTS: dict[str, dict[str, Any]] = {
    "tfrl": {},
    "tfrl_graph": {"compile": "graph"},
    "tfrl_eager": {"compile": "eager"},
    "tfrl_prioritized": {"sampler": "prioritized"},
}


def train_forever(
    library: str, env: gym.Env, settings: TrainBenchSettings, capacity: int, scratch: str
) -> None:
    shared = {
        "batch_size": settings.batch_size,
        "learning_rate": _LEARNING_RATE,
        "tau": _TAU,
        "gamma": _GAMMA,
        "seed": 0,
    }
    if library in _VARIANTS:
        agent = tfrl.DDPG(
            env,
            hidden=settings.hidden,
            train_every=settings.train_every,
            warmup_steps=WARMUP_STEPS,
            replay_capacity=capacity,
            noise_scale=_NOISE,
            critic_layer_norm=False,
            normalize_obs=False,
            **shared,
            **_VARIANTS[library],
        )
        # It writes its logs, as a user's run would. The peers write none.
        tfrl.train(
            agent, env, _ENDLESS, scratch, eval_episodes=0, checkpoint_every=0, progress=False
        )
        return

    from stable_baselines3.common.noise import NormalActionNoise

    if library == "sbx":
        _let_sbx_import()
    zeros = np.zeros(env.action_space.shape or ())
    model = importlib.import_module(PEERS[library]).DDPG(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": list(settings.hidden)},
        train_freq=settings.train_every,
        gradient_steps=settings.train_every,
        learning_starts=WARMUP_STEPS,
        buffer_size=capacity,
        action_noise=NormalActionNoise(zeros, zeros + _NOISE),
        device="cpu",
        **shared,
        **({"qf_learning_rate": _LEARNING_RATE} if library == "sbx" else {}),
    )
    model.learn(_ENDLESS)


def _let_sbx_import() -> None:
    # SBX asks for tfp-nightly, whose files are also those of tensorflow-probability. If pip wrote
    # the release last, it looks for this table where JAX no longer keeps it.
    import jax

    jax.interpreters.xla.pytype_aval_mappings = jax.core.pytype_aval_mappings
