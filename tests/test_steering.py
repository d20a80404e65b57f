"""Schedules, `adjust`, `target_kl` and the shared trunk."""

import dataclasses
import math

import keras
import numpy as np
import pytest

import tfrl
from tests.by_hand import RATE, linear
from tests.support import differences, flat_state, slow, tiny, train, weights
from tests.test_on_policy import RAW, rows_of
from tests.toy_team import parallel_env
from tests.toys import UNIT, Match, Spaces
from tfrl.algorithms.policy_gradient.settings import A2CSettings, PPOSettings
from tfrl.cli.flags import parse_flags
from tfrl.core.parts import parts_of

TWO_ACTIONS = Spaces(UNIT, tfrl.make_env("CartPole-v1").action_space)


def rates(agent):
    optimizers = agent.actor_optimizer, agent.critic.optimizers[0]
    return [float(each.learning_rate) for each in optimizers]


def test_a_schedule_is_straight_lines_and_adjust_replaces_it_without_a_trace(tmp_path):
    schedule = {"learning_rate": [(20, 0.4), (40, 0.2)], "noise_scale": [(0, 0)]}
    agent, seen, traces = tiny(Spaces(), schedule=schedule, learning_rate_decay=0.5), {}, []
    update, env = agent.update, Spaces()
    agent.update = lambda batch: traces.append(agent.steps) or update(batch)

    def steer(episode):
        seen[episode.step] = rates(agent)
        if episode.step == 50:
            agent.adjust(critic_learning_rate="0.03", tau=1)

    train(agent, env, 60, tmp_path, callbacks=steer)
    assert [seen[step] for step in (30, 40, 50, 60)] == [
        pytest.approx(each) for each in ([0.3, 0.3], [0.2, 0.2], [0.2, 0.2], [0.2, 0.03])
    ]
    assert set(traces) == {30}
    np.testing.assert_array_equal(weights(agent.target_actor), weights(agent.actor))
    obs = np.zeros((9, 1))
    np.testing.assert_array_equal(agent.act(obs, deterministic=False), agent.act(obs))
    train(loaded := tfrl.load(tmp_path), env, 30)
    assert rates(loaded) == pytest.approx([0.2, 0.03])


def test_exploration_follows_its_schedules():
    schedule = {"noise_scale": [(2000, 0.1), (2001, 0.3)], "epsilon": [(4000, 0), (4001, 1)]}
    still = {"warmup_steps": 0, "train_every": 9999, "actor": linear([[0]], None, "tanh")}
    train(tiny(env := Spaces(), schedule=schedule, **still), env, 6000)
    deviations = np.reshape(env.actions, (3, -1)).std(1)
    assert deviations == pytest.approx([0.1, 0.3, 1 / math.sqrt(3)], rel=0.06)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (tfrl.PPO, {"clip_range": 0.01, "entropy_bonus": 0.5, "learning_rate": 0.01}),
        (tfrl.DQN, {"tau": 0.3}),
        (tfrl.ReplayActorCritic, {"tau": 0.3, "entropy_bonus": 2, "epsilon": 0.5}),
        slow(tfrl.MultiPPO, {"entropy_bonus": 0.5}),
    ],
)
def test_an_adjusted_setting_acts_as_one_that_was_given(kind, values):
    def state(agent):
        train(agent, env, 40)
        return {k: v for k, v in flat_state(agent).items() if "$schedules" not in k}

    env = parallel_env() if kind is tfrl.MultiPPO else Match(True)
    usual = {"learning_rate_decay": 0, "compile": "eager", "batch_size": 20, "updates_per_call": 4}
    usual = {k: v for k, v in usual.items() if k in kind.settings_class.names()}
    (adjusted := tiny(env, kind, **usual)).adjust(**values)
    assert differences(state(adjusted), state(tiny(env, kind, **usual, **values))) == []


def test_a_schedule_as_it_is_typed():
    flags = ["--schedule=learning_rate=0:1e-3,1e5:0", "--schedule= Clip_Range = 10 : .2 ,"]
    expected = {"learning_rate": [[0, 1e-3], [100_000, 0]], "clip_range": [[10, 0.2]]}
    assert PPOSettings(**parse_flags([PPOSettings], flags)).schedule == expected


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"gamma": [(0, 0.9)]}, "gamma cannot change while ppo trains. These can: learning_rate"),
        ({"lr": [(0, 0.1)]}, "Did you mean learning_rate"),
        ({"clip_range": [(0, -1)]}, "clip_range must be above 0"),
        ({"clip_range": [(0, math.nan)]}, "a finite number"),
        ({"clip_range": [(5, 1), (5, 2)]}, "steps rise"),
        ({"clip_range": 0.1}, "Write a schedule as"),
        (["clip_range=0:1", "clip_range=0:2"], "twice"),
    ],
)
def test_a_schedule_that_cannot_work(schedule, message):
    with pytest.raises(tfrl.UsageError, match=message):
        PPOSettings(schedule=schedule)


def test_an_adjustment_that_is_refused_changes_nothing():
    agent = tiny(Match(True), tfrl.DQN, optimizer=keras.optimizers.SGD)
    before = flat_state(agent)
    for bad, message in (({"gamma": 1}, "cannot change"), ({"learning_rate": 1}, "No optimizer")):
        with pytest.raises(tfrl.UsageError, match=message):
            agent.adjust(tau=0.5, **bad)
    assert differences(before, flat_state(agent)) == []


def test_a_users_own_setting_of_a_new_name_is_theirs():
    @dataclasses.dataclass(frozen=True)
    class OwnSettings(tfrl.DQN.settings_class):
        schedule: str = tfrl.setting("cosine", "Theirs.")
        schedule_steps: int = tfrl.setting(7, "Theirs.")

    class Own(tfrl.DQN):
        settings_class = OwnSettings

    train(agent := tiny(Match(True), Own), Match(True), 10)
    assert (agent.settings.schedule, parts_of(agent).horizon) == ("cosine", 10)


@pytest.mark.parametrize(("target_kl", "updates"), [(1e-9, 1), (1e9, 6)])
def test_target_kl_ends_the_epochs(target_kl, updates):
    agent = tiny(Match(), tfrl.PPO, batch_size=20, epochs=6, target_kl=target_kl)
    train(agent, Match(), 20)
    assert (int(agent.updates), int(agent.critic_optimizer.iterations)) == (updates, 6)
    assert agent.latest["kl"] > 1e-9


def test_a_shared_trunk_takes_the_gradients_of_both_heads():
    own = {"trunk": linear([[2]]), "actor": linear([[1, 0]]), "critic": linear([[0.5]])}
    optimizer = {"actor_optimizer": lambda: keras.optimizers.SGD(RATE), "max_grad_norm": None}
    agent = tfrl.A2C(TWO_ACTIONS, compile="eager", value_weight=0.25, **own, **optimizer, **RAW)
    train(agent, TWO_ACTIONS, 1)
    agent.update(rows_of([0], [4.0]))
    # The trunk gives 2, so the logits are (2, 0), the value is 1 and the advantage is 3.
    logit, value = 3 * (1 - 1 / (1 + math.exp(-2))), 0.25 * 2 * 3
    trunk = 2 + RATE * (logit * 1 + value * 0.5)
    assert weights(agent.actor) == pytest.approx([trunk, 1 + RATE * 2 * logit, -RATE * 2 * logit])
    assert weights(agent.critic) == pytest.approx([trunk, 0.5 + RATE * 2 * value])


def test_a_shared_trunk_acts_from_numpy_resumes_and_exports(tmp_path):
    def session(**options):
        agent = tiny(Match(), tfrl.PPO, shared_trunk=True)
        train(agent, Match(), 60, tmp_path, resume=True, checkpoint_every=33, **options)
        assert agent.policy.acts_on_host
        return flat_state(agent)

    whole = session()
    max(tmp_path.glob("checkpoints/step-*")).unlink()
    assert differences(whole, session(export=True)) == []


def test_the_atari_preset_shares_a_trunk_unless_the_critic_must_be_apart():
    def is_shared(kind=PPOSettings, **given):
        return kind.picked_from(kind.with_presets("atari", given)).shared_trunk

    assert is_shared() and is_shared(A2CSettings)
    assert not (is_shared(critic_epochs=2) or is_shared(A2CSettings, preset="episodic"))
    assert not tfrl.PPO(Spaces(), preset="atari", critic=linear([[1]])).settings.shared_trunk
    with pytest.raises(tfrl.UsageError, match="cannot take critic_updates"):
        A2CSettings(shared_trunk=True, critic_updates=2)
