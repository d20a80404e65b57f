"""`explore` and `observe`, and saving an agent to one file."""

import json
import sys

import gymnasium as gym
import numpy as np
import pytest

import tfrl
from tests.support import differences, flat_state, run, slow_for, tiny, train
from tests.toy_team import counters, parallel_env
from tests.toys import Counter, Goals, Lives, Match
from tfrl.base.errors import TfrlWarning
from tfrl.base.seeding import derive_seed
from tfrl.cli.main import main
from tfrl.core.parts import parts_of

QUICK = {"compile": "eager", "updates_per_call": 2, "epochs": 1, "normalize_obs": True}


def quick(env, kind, **settings):
    own = {k: v for k, v in QUICK.items() if k in kind.settings_class.names()}
    return tiny(env, kind, **own | settings)


def state_of(agent):
    return flat_state([agent, parts_of(agent).experience])


class Player:
    """The loop of the manual, with the episode seeds of `tfrl.train`."""

    def __init__(self, env, number=0):
        self.env, self.episode = env, -1
        self.seed = derive_seed(derive_seed(0, "envs", 0), number)
        self.reset()

    def reset(self):
        self.episode += 1
        self.obs, self.info = self.env.reset(seed=derive_seed(self.seed, self.episode))

    def play(self, agent, steps):
        for _ in range(steps):
            self.answer(agent, agent.explore(self.obs, self.info))

    def answer(self, agent, action):
        self.obs, reward, terminated, truncated, self.info = self.env.step(action)
        agent.observe(self.obs, reward, terminated, truncated, self.info)
        if not self.env.agents if hasattr(self.env, "agents") else terminated or truncated:
            self.reset()


CASES = {
    "ddpg": (tfrl.DDPG, Match, {"noise": "ou", "n_step": 2}),
    "rainbow": (tfrl.Rainbow, lambda: Match(True), {"learning_rate_decay": 0.5}),
    "lives": (tfrl.DQN, lambda: Lives(discrete=True), {"terminal_on_life_loss": True}),
    "hindsight": (tfrl.SAC, lambda: gym.make("Goals-v0"), {"hindsight": "future"}),
    "ppo": (tfrl.PPO, Match, {}),
    "dagger": (tfrl.DAgger, Match, {"expert": lambda obs: obs[:1]}),
    "multi_dqn": (tfrl.MultiDQN, counters, {}),
    "multi_ppo": (tfrl.MultiPPO, parallel_env, {"central_critic": True, "shared_weights": True}),
}


@pytest.mark.parametrize("name", slow_for(CASES, "rainbow", "multi_dqn"))
def test_a_loop_of_ones_own_equals_train_also_across_a_save(name, tmp_path):
    kind, make, settings = CASES[name]
    train(trained := quick(make(), kind, schedule_steps=45, **settings), make(), 45)
    player = Player(env := make())
    player.play(agent := quick(env, kind, schedule_steps=45, **settings), 33)
    action = agent.explore(player.obs, player.info)
    agent.save(tmp_path / "agent.zip", experience=True)
    again = {"expert": settings["expert"]} if name == "dagger" else {}
    again |= {"compute_reward": Goals().compute_reward} if name == "hindsight" else {}
    player.answer(agent := tfrl.load(tmp_path / "agent.zip", **again), action)
    player.play(agent, 11)
    assert int(next(iter(parts_of(agent).players.values())).agent.updates) >= 2
    assert differences(state_of(agent), state_of(trained)) == []


def test_a_batch_of_environments_equals_train():
    task = tfrl.Task(Match.observation_space, Match().action_space)
    train(trained := quick(task, tfrl.PPO, rollout_steps=7), [Match(), Match()], 44)
    agent = quick(task, tfrl.PPO, rollout_steps=7, schedule_steps=44)
    players = [Player(Match(), number) for number in range(2)]
    for _ in range(22):
        actions = agent.explore([each.obs for each in players])
        steps = [each.env.step(action) for each, action in zip(players, actions, strict=True)]
        agent.observe(*list(zip(*steps, strict=True))[:4])
        for each, (each.obs, _, *ends, _) in zip(players, steps, strict=True):
            if any(ends):
                each.reset()
    assert differences(state_of(agent), state_of(trained)) == []


def test_without_schedule_steps_nothing_decays_and_an_abandoned_episode_is_cut():
    agent = quick(Counter(9), tfrl.A2C, rollout_steps=4, learning_rate=0.5, learning_rate_decay=1)
    (player := Player(Counter(9))).play(agent, 6)
    assert float(agent.actor_optimizer.learning_rate) == 0.5
    player.reset()
    player.play(agent, 1)
    assert parts_of(agent).experience.filled_columns["ended"].ravel().tolist() == [0, 1, 0]


def test_bad_input_changes_nothing():
    agent, obs = quick(Match(), tfrl.DDPG), [0.0, 0.5]

    def refused(message, call, *arguments):
        before = flat_state([agent, parts_of(agent).own_loop])
        with pytest.raises(tfrl.UsageError, match=message):
            call(*arguments)
        assert differences(before, flat_state([agent, parts_of(agent).own_loop])) == []

    refused("Call explore before", agent.observe, obs, 0.0, False, False)
    refused("observation is not finite", agent.explore, [np.nan, 0])
    refused("does not match its space", agent.explore, [0.0])
    agent.explore(obs)
    refused("made for num_envs=1", agent.explore, [obs, obs])
    refused("does not match its space", agent.observe, [obs], 0.0, False, False)
    refused("reward is not finite", agent.observe, obs, np.inf, False, False)
    refused("reward must be one number", agent.observe, obs, [1, 2], False, False)
    refused("truncated must be one true or false", agent.observe, obs, 0, False, {})
    refused("terminated must be one true or false", agent.observe, obs, False, 0.5, False)
    with pytest.warns(TfrlWarning, match="one action is dropped"):
        agent.explore(obs)
    agent.observe(obs, 1, np.False_, 0)
    refused("Call explore before", agent.observe, obs, 0.0, False, False)
    assert agent.steps == len(parts_of(agent).experience.store) == 1
    with pytest.raises(tfrl.UsageError, match="restoring its simulator"):
        tiny(Match(True), tfrl.PiIW).explore(obs)


def test_a_saved_file_is_taken_wherever_a_run_is(tmp_path, capsys):
    env, path = gym.make("Pendulum-v1", max_episode_steps=5), tmp_path / "my agent.zip"
    train(agent := quick(env, tfrl.DDPG), env, 30)
    agent.save(path)
    obs = env.reset(seed=0)[0]
    main("evaluate", [f"--run_dir={path}", "--episodes=2"])
    expected = tfrl.evaluate(agent, env, 2).mean_return
    assert json.loads(capsys.readouterr().out)["mean_return"] == pytest.approx(expected)
    main("export", [f"--run_dir={path}", "--format=tflite"])
    assert (tmp_path / "my agent-export" / "policy.tflite").exists()
    train(warm := quick(env, tfrl.DDPG, seed=1), env, 1, init_from=path)
    np.testing.assert_array_equal(warm.actor.get_weights()[0], agent.actor.get_weights()[0])
    train(pupil := quick(env, tfrl.DAgger, expert=path), env, 1)
    (store := parts_of(pupil).experience.store).flush()
    batch = store.sample(1)
    assert 2 * batch.action["action"].numpy() == pytest.approx(agent.act(batch.obs["observation"]))
    train(loaded := tfrl.load(path), env, 30)
    assert (loaded.steps, loaded.act(obs) != agent.act(obs)) == (60, True)


def test_a_hindsight_replay_waits_for_its_environment(tmp_path):
    env = gym.make("Goals-v0")
    train(agent := quick(env, tfrl.DDPG, hindsight="final"), env, 9)
    agent.save(tmp_path / "agent.zip", experience=True)
    with pytest.raises(tfrl.UsageError, match="needs compute_reward"):
        (loaded := tfrl.load(tmp_path / "agent.zip")).explore(env.reset()[0])
    train(loaded, env, 3)
    assert len(parts_of(loaded).experience.store) == 12


def test_a_save_to_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (agent := quick(Match(), tfrl.PPO)).save(path := tmp_path / "agent.zip")
    Player(Match()).play(agent, 3)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(tfrl.StorageError, match="No space left"):
        agent.save(path)
    assert (tfrl.load(path).steps, list(tmp_path.iterdir())) == (0, [path])


@pytest.mark.slow
def test_a_saved_agent_goes_on_in_a_new_process(tmp_path):
    Player(Match()).play(whole := tiny(Match(), tfrl.SAC, compile="xla"), 70)
    Player(Match()).play(half := tiny(Match(), tfrl.SAC, compile="xla"), 35)
    half.save(tmp_path / "half.zip", experience=True)
    program = """if True:
        import tfrl
        from tests.test_own_loop import Match, Player, tiny
        (player := Player(Match())).play(tiny(Match(), tfrl.SAC, compile="xla"), 35)
        player.play(agent := tfrl.load("half.zip"), 35)
        agent.save("whole.zip", experience=True)
    """
    run([sys.executable, "-c", program], tmp_path)
    assert differences(state_of(tfrl.load(tmp_path / "whole.zip")), state_of(whole)) == []
