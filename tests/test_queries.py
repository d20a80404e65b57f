"""Values, probabilities and sampled actions, against what arithmetic says they are."""

import math

import gymnasium as gym
import keras
import numpy as np
import pytest
from gymnasium import spaces

import tfrl
from tests.by_hand import linear
from tests.support import differences, flat_state, slow, tiny, train
from tests.toy_team import Together, parallel_env
from tests.toys import UNIT, Match, Spaces

UNEVEN = spaces.Box(np.float32([0, -100]), np.float32([1, 300]))
FIRST, SECOND = np.float32([1000]), np.float32([1001])


class TwoSteps(gym.Env):
    """Observes 1,000 and then 1,001, and pays 100 each time, less 20 for a low first action.

    With a discount of 0.5 the best policy has the values 150 and 100.
    """

    observation_space = spaces.Box(0, 2000, (1,))

    def __init__(self, discrete=False):
        self.action_space = spaces.Discrete(2, start=5) if discrete else spaces.Box(-100, 300, (1,))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return FIRST.copy(), {}

    def step(self, action):
        self.t += 1
        share = action - 5 if np.ndim(action) == 0 else (action[0] + 100) / 400
        return SECOND.copy(), 100 - 20 * (1 - share) * (self.t == 1), self.t == 2, False, {}


def trained(kind, env, steps, **settings):
    usual = {"gamma": 0.5, "normalize_obs": True, "hidden": (32,), "batch_size": 64, "tau": 0.1}
    usual |= {"learning_rate": 0.03, "learning_rate_decay": 1.0, "compile": "xla"}
    given = {k: v for k, v in (usual | settings).items() if k in kind.settings_class.names()}
    train(agent := tiny(env, kind, **given), env, steps)
    return agent


@pytest.mark.parametrize("kind", [tfrl.DDPG, slow(tfrl.SAC)])
def test_continuous_values_are_in_the_environments_units(kind):
    agent = trained(kind, TwoSteps(), 2000, epsilon=0.5, warmup_steps=100, temperature=0.1)
    assert agent.value([FIRST, SECOND]) == pytest.approx([150, 100], rel=0.05)
    q = agent.q_values([FIRST] * 3, [[-100], [100], [300]])
    assert q == pytest.approx([130, 140, 150], rel=0.02)
    assert agent.q_values(FIRST, [100]) == pytest.approx(q[1])


@pytest.mark.parametrize("kind", [tfrl.DQN, slow(tfrl.QRDQN)])
def test_discrete_values(kind):
    agent = trained(kind, TwoSteps(True), 2000, huber_delta=100, max_grad_norm=None)
    assert agent.q_values(FIRST) == pytest.approx([130, 150], rel=0.02)
    assert agent.q_values(FIRST, 5) == agent.q_values(FIRST)[0]
    assert agent.value([FIRST, SECOND]) == pytest.approx([150, 100], rel=0.02)


@pytest.mark.parametrize("shared_trunk", [False, slow(True)])
def test_an_on_policy_value_undoes_the_scaling_of_rewards(shared_trunk):
    own = {"rollout_steps": 200, "epochs": 5, "shared_trunk": shared_trunk, "tau": 1}
    agent = trained(tfrl.PPO, TwoSteps(True), 4000, **own)
    assert agent.value([FIRST, SECOND]) == pytest.approx([150, 100], rel=0.05)


def test_rewards_that_hardly_vary_are_not_all_clipped_to_one_value():
    env = gym.wrappers.TimeLimit(TwoSteps(True), 1)
    env = gym.wrappers.TransformReward(env, lambda reward: 1000 + reward)
    agent = trained(tfrl.PPO, env, 2000, rollout_steps=100, gamma=0)
    assert agent.value(FIRST) == pytest.approx(1100, rel=0.02)
    assert agent.act(FIRST) == 6


LOGITS = linear([[0, 0, 0]], [0, math.log(2), math.log(5)])


@pytest.mark.parametrize(
    ("kind", "own", "expected"),
    [
        (tfrl.PPO, {"actor": LOGITS}, [1 / 8, 2 / 8, 5 / 8]),
        (tfrl.ReplayActorCritic, {"actor": LOGITS}, [1 / 8, 2 / 8, 5 / 8]),
        (tfrl.DAgger, {"actor": LOGITS}, [1 / 8, 2 / 8, 5 / 8]),
        (tfrl.PiIW, {"actor": LOGITS}, [1 / 8, 2 / 8, 5 / 8]),
        (tfrl.DQN, {"q_network": LOGITS, "epsilon": 0.3, "epsilon_final": None}, [0.1, 0.1, 0.8]),
    ],
)
def test_sampled_actions_follow_the_probabilities_and_change_nothing(kind, own, expected):
    agent = tiny(Spaces(UNIT, spaces.Discrete(3, start=-1)), kind, **own)
    before = flat_state(agent)
    assert agent.probabilities([0.0]) == pytest.approx(expected)
    assert np.exp(agent.log_prob(np.zeros((3, 1)), [-1, 0, 1])) == pytest.approx(expected)
    actions = agent.act(np.zeros((400_000, 1)), deterministic=False)
    assert np.bincount(actions + 1) / 400_000 == pytest.approx(expected, abs=0.004)
    assert agent.task.action_space.contains(agent.act([0.0], deterministic=False))
    assert differences(before, flat_state(agent)) == []


def test_the_probabilities_of_each_part_of_an_action():
    actor = linear([[0] * 5], np.log([1, 3, 1, 1, 2]))
    agent = tiny(Spaces(UNIT, spaces.MultiDiscrete([2, 3])), tfrl.A2C, actor=actor)
    assert agent.probabilities([0.0]) == pytest.approx([0.25, 0.75, 0.25, 0.25, 0.5])
    assert agent.log_prob([0.0], [1, 2]) == pytest.approx(math.log(0.75 * 0.5))
    agent = tiny(Spaces(UNIT, spaces.MultiBinary(5)), tfrl.A2C, actor=actor)
    assert agent.probabilities([0.0]) == pytest.approx([1 / 2, 3 / 4, 1 / 2, 1 / 2, 2 / 3])


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        (tfrl.SAC, {"actor": linear([[0] * 4], [0.3, -0.2, -1, -0.7])}),
        (tfrl.PPO, {"actor": linear([[0] * 4], [2, 0, 1, 3]), "distribution": "beta"}),
        (tfrl.PPO, {"actor": linear([[0] * 2], [0.2, -0.1]), "initial_std": 0.2}),
    ],
)
def test_a_density_integrates_to_one_over_the_action_range_and_has_the_samples_mean(kind, own):
    agent, middles = tiny(Spaces(UNIT, UNEVEN), kind, **own), (np.arange(200) + 0.5) / 200
    grid = np.stack(np.meshgrid(middles, 400 * middles - 100), -1).reshape(-1, 2)
    mass = np.exp(agent.log_prob(np.zeros((len(grid), 1)), grid)) * 400 / len(grid)
    assert mass.sum() == pytest.approx(1, abs=0.005)
    mean = agent.act(np.zeros((40_000, 1)), deterministic=False).mean(0, float)
    assert (mean - mass @ grid) / [1, 400] == pytest.approx([0, 0], abs=0.005)
    assert (agent.log_prob([0.0], [0.5, 301]) == -np.inf) == ("initial_std" not in own)


def test_ddpg_samples_with_its_exploration_noise():
    agent = tiny(Spaces(UNIT, UNEVEN), actor=linear([[0, 0]], None, "tanh"), noise="ou")
    actions = agent.act(np.zeros((20_000, 1)), deterministic=False)
    assert actions.std(0) == pytest.approx([0.05, 20], rel=0.03)


def test_a_team_answers_for_each_agent():
    env = Together({"a": Spaces(), "b": Spaces()})
    own = {"critic": linear([[1]]), "normalize_rewards": False}
    assert tiny(env, tfrl.MultiPPO, **own).value({"a": [2.0]}) == {"a": 2}

    def critic(features, size):
        start = keras.initializers.Constant([[1], [10]])
        return keras.Sequential([keras.layers.Dense(1, kernel_initializer=start)])

    team = tiny(env, tfrl.MultiPPO, critic=critic, central_critic=True)
    assert team.value({"a": [2.0], "b": [3.0]}) == {"a": 32, "b": 23}
    assert team.value({"b": [3.0]}) == {"b": 3}
    team, obs = tiny(parallel_env(), tfrl.MultiDQN), {"a": [0, 0.5], "b": [1, 0.5]}
    best = {name: values.argmax() - 1 for name, values in team.q_values(obs).items()}
    assert best == team.act(obs)
    assert team.log_prob(obs, best) == pytest.approx(dict.fromkeys("ab", math.log(1 / 3)))


@pytest.mark.parametrize(
    ("kind", "ask", "message"),
    [
        (tfrl.PPO, lambda x: x.q_values([0, 0], [0]), "PPO has no Q-values. These have: DDPG"),
        (tfrl.PPO, lambda x: x.probabilities([0, 0]), "no probabilities.* on discrete actions"),
        (tfrl.PPO, lambda x: x.log_prob([0, 0], [0, 0]), r"must have shape \(1,\), not \(2,\)"),
        (tfrl.PPO, lambda x: x.log_prob([0, 0], [np.nan]), "is not an action of"),
        (tfrl.PPO, lambda x: x.value([0, 0, 0]), "does not match its space"),
        (tfrl.TD3, lambda x: x.log_prob([0, 0], [0]), "no log-probabilities. These have: SAC"),
        (tfrl.TD3, lambda x: x.q_values([0, 0]), "give one too"),
        (tfrl.DQN, lambda x: x.q_values([0, 0], 2), "2.0 is not an action of Discrete"),
        (tfrl.DAgger, lambda x: x.value([0, 0]), "DAgger has no value"),
    ],
)
def test_what_an_agent_cannot_answer_is_refused(kind, ask, message):
    with pytest.raises(tfrl.UsageError, match=message):
        ask(tiny(Match(kind is tfrl.DQN), kind))
