"""`overlap`, and acting from weights that are read only when they may have changed."""

import time

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrl
from tests.by_hand import linear
from tests.support import differences, flat_state, rows, slow, tiny, train
from tests.toy_team import parallel_env
from tests.toys import Match, Spaces
from tfrl.core.parts import parts_of


@pytest.mark.parametrize(("overlap", "lag"), [(False, 0), (True, 1)])
def test_the_actor_lags_by_exactly_one_call(overlap, lag):
    class Counting(tfrl.DDPG):
        def update(self, batch):
            self.actor.weights[1].assign_add([0.01])
            return batch.reward

    own = {"warmup_steps": 0, "train_every": 2, "updates_per_call": 1, "noise_scale": 0}
    agent = tiny(
        env := Spaces(), Counting, actor=linear([[0]], [0], "tanh"), overlap=overlap, **own
    )
    train(agent, env, 12, callbacks=lambda _: time.sleep(0.01) or agent.act([0.0]) is None)
    calls_seen = np.maximum(np.arange(12) // 2 - lag, 0)
    assert np.ravel(env.actions) == pytest.approx(np.tanh(0.01 * calls_seen))
    assert agent.act([0.0]) == pytest.approx(np.tanh(0.06))


@pytest.mark.parametrize(
    "kind",
    [tfrl.TD3, slow(tfrl.MultiDQN), slow(tfrl.MetaRainbow)],
)
def test_an_overlapped_run_resumes_bit_for_bit_and_evaluating_changes_nothing(kind, tmp_path):
    def session(**options):
        env = parallel_env() if kind is tfrl.MultiDQN else Match(kind is not tfrl.TD3)
        own = {"train_every": 3, "sampler": "prioritized", "normalize_obs": True}
        agent = tiny(env, kind, overlap=True, **own)
        train(agent, env, 90, tmp_path, resume=True, checkpoint_every=47, **options)
        return flat_state([agent, parts_of(agent).experience]), rows(tmp_path / "progress.csv")

    whole, logged = session()
    max(tmp_path.glob("checkpoints/step-*")).unlink()
    env = parallel_env() if kind is tfrl.MultiDQN else Match(kind is not tfrl.TD3)
    resumed, logged_again = session(eval_env=env, eval_episodes=1, eval_every=7)
    assert differences(whole, resumed) == []
    assert logged == logged_again


def test_what_cannot_overlap_says_why():
    with pytest.raises(tfrl.UsageError, match="ppo needs the very policy"):
        tfrl.PPO(Match(), overlap=True)
    with pytest.raises(tfrl.UsageError, match="acts from NumPy"):
        tiny(overlap=True, compile="eager")
    with pytest.raises(tfrl.UsageError, match="compute_reward while"):
        train(tiny(env := gym.make("Goals-v0"), overlap=True, hindsight="final"), env, 1)


def test_act_reads_the_weights_only_after_they_may_have_changed(tmp_path):
    agent, reads = tiny(Spaces(), actor=linear([[0]], [0], "tanh")), []
    read, bias = agent.policy._read_weights, agent.actor.weights[1]
    agent.policy._read_weights = lambda: reads.append(1) or read()
    saved = tf.train.Checkpoint(bias=bias.value).write(str(tmp_path / "zero"))
    compiled = tf.function(lambda: bias.assign_add([0.1]))
    changes = [
        (0.1, lambda: agent.actor.set_weights([np.zeros((1, 1)), np.array([0.1])])),
        (0.2, lambda: keras.optimizers.SGD(0.1).apply([tf.constant([-1.0])], [bias])),
        (0.0, lambda: tf.train.Checkpoint(bias=bias.value).read(saved)),
    ]
    for expected, change in changes:
        change()
        assert [agent.act([0.0])[0] for _ in range(3)] == pytest.approx([np.tanh(expected)] * 3)
    train(agent, Spaces(), 30)
    count = len(reads)
    agent.act([0.0])
    assert 3 <= count == len(reads) <= 4
    bias.assign([0.0])
    for expected in (0.1, 0.2):  # the second runs with no Python to notice it
        compiled()
        assert agent.act([0.0]) == pytest.approx(np.tanh(expected))


def test_configuring_for_speed_is_refused_once_it_is_too_late():
    with pytest.raises(tfrl.UsageError, match="before TensorFlow"):
        tfrl.configure_for_speed()
