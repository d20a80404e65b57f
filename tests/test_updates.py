"""Each algorithm's update, on networks small enough to work it out by hand."""

import math

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

import tfrl
from tests.by_hand import RATE, linear, one_row, with_sgd
from tests.support import differences, flat_state, slow, tiny, train, weights
from tests.toys import Match, Spaces
from tfrl.algorithms.continuous.squashed_gaussian import SquashedGaussian
from tfrl.core.parts import parts_of
from tfrl.losses import td_error, td_target, weighted_mean


def test_ddpg():
    # Q(s, a) = s + 2a, and the actor is tanh(0 s) = 0.
    agent = with_sgd(
        tfrl.DDPG, actor=linear([[0]], None, "tanh"), critic=linear([[1], [2]]), tau=0.5
    )
    agent.critic.targets[0].set_weights([np.array([[3], [1]])])
    agent.target_actor.set_weights([np.array([[math.atanh(0.5) / 2]])])
    error = 1 + 0.5 * (3 * 2 + 0.5) - (1 + 2 * 0.5)
    assert agent.update(one_row()).numpy() == pytest.approx([error])
    critic = np.array([1, 2]) + RATE * 2 * error * np.array([1, 0.5])
    actor = RATE * critic[1]  # up the critic that has just been updated
    assert weights(agent.critic.networks[0]) == pytest.approx(critic)
    assert weights(agent.actor) == pytest.approx([actor])
    assert weights(agent.critic.targets[0]) == pytest.approx((critic + np.array([3, 1])) / 2)
    assert weights(agent.target_actor) == pytest.approx([(actor + math.atanh(0.5) / 2) / 2])


def test_td3_takes_the_lower_target_and_delays_the_actor():
    networks = {"actor": linear([[0]], None, "tanh"), "critic": linear([[1], [2]])}
    agent = with_sgd(tfrl.TD3, target_noise=0, policy_delay=3, **networks)
    for target, slope in zip(agent.critic.targets, (5, 3), strict=True):
        target.set_weights([np.array([[slope], [0]])])
    assert agent.update(one_row()).numpy() == pytest.approx([1 + 0.5 * 3 * 2 - 2])
    moved = []
    for _ in range(6):
        agent.updates.assign_add(1)
        before = weights(agent.actor), weights(agent.critic.targets[1])
        agent.update(one_row())
        after = weights(agent.actor), weights(agent.critic.targets[1])
        moved.append([bool((old != new).any()) for old, new in zip(before, after, strict=True)])
    assert moved == [[each] * 2 for each in (False, True, False, False, True, False)]


def test_td3_smooths_the_target_action_within_limits():
    actor = linear([[math.atanh(0.8) / 2]], None, "tanh")
    agent = with_sgd(tfrl.TD3, actor=actor, target_noise=0.2, target_noise_clip=0.3)
    first, second = (agent.next_action(one_row(copies=20_000)).numpy() for _ in range(2))
    assert (first.min(), first.max()) == pytest.approx((0.5, 1))
    assert np.mean(first < 0.6) == pytest.approx(0.1587, abs=0.01)  # one deviation below
    assert (first != second).any()


def test_sac():
    # A narrow Gaussian at 0, which tanh leaves as it is, has this entropy.
    log_std = -4.0
    entropy = log_std + 0.5 * math.log(2 * math.pi * math.e)
    networks = {"actor": linear([[0, 0]], [0, log_std]), "critic": linear([[-9], [2]])}
    agent = with_sgd(tfrl.SAC, temperature=0.5, **networks)
    for target, slope in zip(agent.critic.targets, (3, 5), strict=True):
        target.set_weights([np.array([[slope], [0]])])
    error = 1 + 0.5 * (3 * 2 + 0.5 * entropy) - (-9 + 1)
    assert np.mean(agent.update(one_row(copies=50_000))) == pytest.approx(error, abs=0.01)
    slope = 2 + RATE * 2 * error * 0.5
    # The mean climbs Q, and the deviation climbs the entropy.
    assert agent.actor.get_weights()[1] == pytest.approx(
        [RATE * slope, log_std + RATE * 0.5], abs=0.01
    )
    log_temperature = math.log(0.5) + RATE * (-1 - entropy)
    assert float(agent.log_temperature.value) == pytest.approx(log_temperature, abs=0.01)


@pytest.mark.parametrize("unsquashed", [0.5, 20.0, -20.0])
def test_the_squashed_log_probability_is_exact_when_tanh_saturates(unsquashed):
    found = SquashedGaussian(tf.constant([[unsquashed, 0.0]])).log_prob(tf.constant([[unsquashed]]))
    expected = -0.5 * math.log(2 * math.pi) + 2 * math.log(math.cosh(unsquashed))
    assert float(found[0]) == pytest.approx(expected, rel=1e-5)


def test_acting_draws_from_the_distributions_that_learning_uses():
    generator, outputs = np.random.default_rng(0), np.tile(np.float32([0.3, -1]), (40_000, 1))
    learnt_from, _ = SquashedGaussian(tf.constant(outputs)).sample(tf.constant([1, 2]))
    for actions in (SquashedGaussian.sample_on_host(outputs, generator), learnt_from):
        unsquashed = np.arctanh(actions)
        assert (unsquashed.mean(), unsquashed.std()) == pytest.approx((0.3, math.exp(-1)), abs=0.01)
    env, actor = (
        Spaces(action_space=gym.spaces.Discrete(3)),
        linear([[0] * 3], [0, -99, math.log(4)]),
    )
    agent = tiny(env, tfrl.ReplayActorCritic, actor=actor, warmup_steps=0)
    chosen = parts_of(agent).actor.choose(agent.layout.zeros(40_000)).action
    assert np.bincount(chosen) / 40_000 == pytest.approx([0.2, 0, 0.8], abs=0.01)


@pytest.mark.parametrize(("behaviour", "ratio"), [(0.8, 0.625), (0.1, 2.0)])
def test_replay_ac_weights_by_a_truncated_ratio(behaviour, ratio):
    env = Spaces(action_space=gym.spaces.Discrete(2))
    networks = {"actor": linear([[0, 0]]), "critic": linear([[3]])}
    agent = with_sgd(tfrl.ReplayActorCritic, env, ratio_clip=2, **networks)
    agent.target_critic.set_weights([np.array([[4]])])
    error = 1 + 0.5 * 4 * 2 - 3
    batch = one_row(np.int64(1), probability=behaviour)
    assert agent.update(batch).numpy() == pytest.approx([error])
    critic = 3 + RATE * 2 * ratio * error
    assert weights(agent.critic) == pytest.approx([critic])
    assert weights(agent.target_critic) == pytest.approx([0.99 * 4 + 0.01 * critic])
    assert weights(agent.actor) == pytest.approx(RATE * ratio * error * np.array([-0.5, 0.5]))


def test_replay_ac_climbs_its_entropy_and_stores_the_chance_of_each_action():
    env = Spaces(action_space=gym.spaces.Discrete(2))
    networks = {"actor": linear([[0, 0]], [0, math.log(3)]), "critic": linear([[0]], [2])}
    agent = with_sgd(
        tfrl.ReplayActorCritic, env, entropy_bonus=2, warmup_steps=0, epsilon=0.5, **networks
    )
    choice = parts_of(agent).actor.choose(agent.layout.zeros(50))
    assert choice.extras[0] == pytest.approx(np.array([0.375, 0.625])[choice.action])
    agent.update(one_row(np.int64(1), probability=0.5))  # its TD error is 0
    step = RATE * 2 * 0.25 * 0.75 * math.log(3)
    assert agent.actor.get_weights()[1] == pytest.approx([step, math.log(3) - step])


@pytest.mark.parametrize("loss", [td_error, weighted_mean, lambda a, b: td_target(a, a, b)])
def test_shapes_that_would_broadcast_are_an_error(loss):
    with pytest.raises(tfrl.UsageError, match="one shape"):
        loss(tf.zeros(4), tf.zeros((4, 1)))


def test_every_compile_mode_computes_the_same():
    found = []
    for mode in ("eager", "graph", "xla"):
        agent = tiny(compile=mode, sampler="prioritized", n_step=2)
        train(agent, gym.make("Match-v0"), 40)
        found.append(weights(agent.critic.networks[0]))
    np.testing.assert_allclose(found[:2], [found[2]] * 2, atol=1e-4)
    assert np.abs(found[2] - weights(tiny().critic.networks[0])).max() > 1e-2


def test_errors_become_priorities_and_beta_rises_inside_the_call():
    agent = tiny(sampler="prioritized", priority_alpha=1, priority_beta=0.4)
    agent.update = lambda batch: -7 * tf.ones(8)
    train(agent, gym.make("Match-v0"), 100, callbacks=lambda episode: episode.step >= 50)
    sampler = parts_of(agent).experience.store.sampler
    assert sampler.beta == pytest.approx(0.4 + 0.6 * (agent.steps // 10) / 10)
    assert float(sampler.highest) == pytest.approx(7)


def test_rewards_on_the_host_give_the_same_updates_in_a_block_or_one_by_one():
    together, apart = (tiny(gym.make("Goals-v0"), hindsight="final") for _ in range(2))
    for agent, counts in ((together, [13]), (apart, [1] * 13)):
        train(agent, gym.make("Goals-v0"), 15)
        for count in counts:
            parts_of(agent).learner.learn(count)
    assert differences(flat_state(together), flat_state(apart)) == []


@pytest.mark.parametrize("kind", [slow(tfrl.SAC), slow(tfrl.Rainbow), tfrl.PPO])
def test_bfloat16_only_rounds_and_stays_out_of_the_export(kind, tmp_path):
    def change(mixed):
        env = Match(discrete=kind is tfrl.Rainbow)
        own = {"noisy": False, "epsilon": 1, "epsilon_final": None} if kind is tfrl.Rainbow else {}
        agent = tiny(env, kind, mixed_precision=mixed, optimizer_epsilon=1.0, **own)
        before = weights(agent.policy.network)
        train(agent, env, 30)
        return agent, weights(agent.policy.network) - before

    (_, exact), (agent, rounded) = change(False), change(True)
    assert 0 < np.abs(rounded - exact).max() < 0.1 * np.abs(exact).max()
    assert tfrl.export(agent, tmp_path, "tflite")["files"]["policy.tflite"]["difference"] < 1e-6
