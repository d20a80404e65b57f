"""Teams: agents that differ, leave early, share weights or share what they see."""

import json

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from gymnasium import spaces
from mpe2 import simple_spread_v4

import tfrl
from tests.support import differences, flat_state, members, rows, tiny, train
from tests.toy_team import Relay, Together, counters, parallel_env
from tests.toys import UNIT, Counter, Match, Spaces
from tfrl.cli.main import main
from tfrl.core.parts import parts_of

SMALL = ["--hidden=8", "--rollout_steps=25", "--epochs=1", "--compile=graph", "--noprogress"]


def test_each_agent_stores_its_own_steps_and_no_others(tmp_path):
    team = tiny(counters(), tfrl.MultiDQN, gamma=0.5)
    train(team, counters(), 5, tmp_path)
    short, long = (parts_of(learner).experience.store for learner in members(team))
    assert (len(short), len(long)) == (2, 5)
    for store, expected in ((short, {(1, 0.5), (10, 0)}), (long, {(r, 0.5) for r in (1, 10, 100)})):
        store.flush()
        batch = store.sample(100)
        assert set(zip(batch.reward.numpy(), batch.discount.numpy(), strict=True)) == expected
    (row,) = rows(tmp_path / "progress.csv")
    assert [row[name] for name in ("return", "return_short", "return_long/1", "length")] == [
        "161.0",
        "11.0",
        "311.0",
        "5",
    ]


def test_each_filter_sees_only_its_own_agent_while_it_acts():
    for kind in (tfrl.MultiDQN, tfrl.MultiPPO):
        team = tiny(counters(), kind, normalize_obs=True, compile="eager", **ROLLOUT[kind])
        train(team, counters(), 5)
        moments = [learner.encoder.normalizer for learner in members(team)]
        assert [(each.count, each.mean[0]) for each in moments] == [(2, 0.5), (5, 2)]


ROLLOUT = {tfrl.MultiDQN: {}, tfrl.MultiPPO: {"rollout_steps": 5, "epochs": 1}}


def test_epsilon_falls_over_the_first_half_and_plain_dqn_is_an_option():
    team = tiny(counters(), tfrl.MultiDQN, warmup_steps=0, train_every=99, distributional=False)
    seen = []
    train(team, counters(), 20, callbacks=lambda _: seen.append(members(team)[0].epsilon))
    assert seen == pytest.approx([(1 + 0.05) / 2, 0.05, 0.05, 0.05])
    assert {type(learner) for learner in members(team)} == {tfrl.DQN}


def test_a_central_critic_sees_its_own_agent_first_and_zeros_for_one_that_has_left():
    env = Together({"a": Counter(2), "b": Counter(4)})
    env.envs["b"].episode = 0
    team = tiny(env, tfrl.MultiPPO, central_critic=True, shared_weights=True)
    (learner,) = members(team)
    assert (learner.actor.input_shape, learner.critic.input_shape) == ((None, 1), (None, 2))
    train(team, env, 4)
    kept = parts_of(learner).experience.filled_columns
    seen = np.concatenate([kept[f"obs/critic/observation_{n}"] for n in (0, 1)], -1)
    assert seen[:, 1].tolist() == [[100, 0], [101, 1], [102, 2], [103, 0]]
    assert seen[:2, 0].tolist() == [[0, 100], [1, 101]]
    assert kept["stepped"].sum(0).tolist() == [2, 4]


def test_all_updates_are_one_call(monkeypatch):
    team = tiny(counters(), tfrl.MultiPPO, central_critic=True)
    for learner in members(team):
        monkeypatch.setattr(parts_of(learner).learner, "learn", None)
    train(team, counters(), 40)
    assert parts_of(team).learner._call.traces == 1
    assert [int(learner.updates) for learner in members(team)] == [2 * 2 * 1, 2 * 2 * 3]


def test_a_mixed_team_trains_resumes_evaluates_and_exports(tmp_path, capsys):
    own = ["--env=tests.toy_team", '--env_kwargs={"mixed": true}', "--frame_stack=2", *SMALL]
    own += ["--num_envs=2", "--steps=160", "--checkpoint_every=90", "--resume_episode=replay"]
    flags = [*own, "--max_episode_steps=7", f"--run_dir={tmp_path}", "--resume"]
    main("multi_ppo", [*flags, "--noexport"])
    whole, logged = flat_state(tfrl.load(tmp_path)), rows(tmp_path / "progress.csv")
    max((tmp_path / "checkpoints").glob("step-*")).unlink()
    main("multi_ppo", [*flags, "--vector=async", "--export"])
    team = tfrl.load(tmp_path)
    assert differences(whole, flat_state(team)) == []
    assert logged == rows(tmp_path / "progress.csv")
    assert max(int(row["length"]) for row in logged) == 7

    obs = np.random.default_rng(0).uniform(-1, 1, (9, 4)).astype(np.float32)
    for name, action in team.act({"a": obs, "b": obs}).items():
        lite = Interpreter(str(tmp_path / "export" / name / "policy.tflite")).get_signature_runner()
        np.testing.assert_allclose(lite(observation=obs)["action"], action, atol=1e-6)
    capsys.readouterr()
    with pytest.raises(SystemExit):
        main("evaluate", [f"--run_dir={tmp_path}"])
    assert "give it again: --env=tests.toy_team" in capsys.readouterr().err
    main("evaluate", [f"--policy={tmp_path}/export", "--env=tests.toy_team"])
    result, last = json.loads(capsys.readouterr().out), rows(tmp_path / "eval.csv")[-1]
    for name in ("mean_return", "return_a", "return_b"):
        assert result[name] == pytest.approx(float(last[name]), abs=1e-4)


@pytest.mark.slow
def test_agents_that_differ_and_join_late_resume_exactly_and_export(tmp_path):
    def session(**options):
        other = Spaces(spaces.Dict(x=UNIT, y=spaces.Discrete(2)), spaces.MultiBinary(2))
        env = Relay({"a": Match(), "b": Match(), "late": other})
        team = tiny(env, tfrl.MultiPPO, central_critic=True, shared_weights=True, epochs=1)
        train(team, env, 60, tmp_path, resume=True, checkpoint_every=33, **options)
        return flat_state({"agent": team, "experience": parts_of(team).experience})

    whole = session()
    max((tmp_path / "checkpoints").glob("step-*")).unlink()
    assert differences(whole, session(export=True)) == []
    assert {row["return_late"] for row in rows(tmp_path / "progress.csv")} == {"5.0"}
    late = Interpreter(str(tmp_path / "export" / "late" / "policy.tflite")).get_signature_runner()
    assert late(x=np.zeros((1, 1), "f"), y=np.zeros(1, int))["action"].shape == (1, 2)


def test_a_time_limit_of_ours_is_a_truncation_and_cannot_lengthen_an_episode():
    env = tfrl.make_env("tests.toy_team", max_episode_steps=2)
    train(team := tiny(env, tfrl.MultiPPO), env, 4)
    kept = parts_of(members(team)[0]).experience.filled_columns
    assert (kept["ended"].ravel().tolist(), kept["terminal"].any()) == ([0, 1, 0, 1], False)
    env = tfrl.make_env("mpe2.simple_spread_v4", max_episode_steps=50)
    with pytest.warns(UserWarning, match="a time limit of its own"):
        assert tfrl.evaluate(tiny(env, tfrl.MultiPPO), env, 1).mean_length == 25


def test_an_agent_that_ended_stays_out_though_it_is_still_listed():
    class Forgetful(Together):
        def step(self, actions):
            self.agents = list(actions)
            result = super().step(actions)
            self.agents = list(self.envs)
            return result

    env = Forgetful({"a": Counter(2), "b": Counter(5)})
    metrics = tfrl.evaluate(tiny(env, tfrl.MultiPPO), env, 1).metrics
    assert metrics == {"return_a": 11, "return_b": 311}


@pytest.mark.parametrize(
    ("method", "change", "cause"),
    [
        ("reset", lambda obs, infos: obs, "must return .observations, infos"),
        (
            "reset",
            lambda obs, infos: ({**obs, "b": [0, 0, 0]}, infos),
            "of b does not match .* has shape",
        ),
        ("step", lambda obs, rewards, *rest: (obs, {0: 1}, *rest), "keys are among"),
        ("step", lambda obs, rewards, *rest: (obs, 1.0, *rest), "must be dicts"),
    ],
)
def test_an_environment_that_breaks_the_interface(method, change, cause):
    env = parallel_env()
    proper = getattr(env, method)
    setattr(env, method, lambda *given, **named: change(*proper(*given, **named)))
    with pytest.raises(tfrl.UsageError, match=cause):
        train(tiny(env, tfrl.MultiPPO), env, 5)


def test_an_agents_name_is_not_a_path(tmp_path):
    team = tiny(Together({"../up": Counter(discrete=True)}), tfrl.MultiDQN)
    assert tfrl.export(team, tmp_path / "out", "tflite")["folders"] == {"../up": "___up"}
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_simple_spread_reports_landmarks_and_collisions():
    env = simple_spread_v4.parallel_env(max_cycles=2)
    reset = env.unwrapped.scenario.reset_world

    def two_on_one_landmark(world, generator):
        reset(world, generator)
        places = [(0, 0), (0.01, 0), (5, 5), (0, 0), (2, 2), (-2, -2)]
        for entity, place in zip(world.agents + world.landmarks, places, strict=True):
            entity.state.p_pos, entity.movable = np.array(place, float), False

    env.unwrapped.scenario.reset_world = two_on_one_landmark
    metrics = tfrl.evaluate(tiny(env, tfrl.MultiPPO), env, episodes=3).metrics
    assert (metrics["occupied_landmarks"], metrics["collisions"]) == (1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["simple_spread_v4", "simple_tag_v4", "simple_adversary_v3"])
@pytest.mark.parametrize("options", [[], ["--central_critic", "--shared_weights"]])
def test_the_particle_tasks_run(task, options, tmp_path):
    flags = [f"--env=mpe2.{task}", "--steps=50", "--eval_episodes=1", f"--run_dir={tmp_path}"]
    main("multi_ppo", [*flags, *SMALL, *options])
    main("evaluate", [f"--run_dir={tmp_path}", "--episodes=1", f"--video={tmp_path}/play.mp4"])
    assert (tmp_path / "export" / "agent_0" / "policy.tflite").exists()


@pytest.mark.parametrize(
    ("app", "env", "cause"),
    [
        ("multi_ppo", "CartPole-v1", "has one agent. Use ppo."),
        ("multi_dqn", "CartPole-v1", "has one agent. Use dqn."),
        ("ppo", "mpe2.simple_spread_v4", "is for a team. Use multi_ppo."),
        ("rainbow", "tests.toy_team", "is for a team. Use multi_dqn."),
        ("multi_ppo", "mpe2.simple_spred_v4", "Did you mean mpe2.simple_spread_v4?"),
        ("multi_ppo", "simple_spread_v4", "Did you mean mpe2.simple_spread_v4?"),
        ("multi_ppo", "mpe2/simple_tag_v4", "Did you mean mpe2.simple_tag_v4?"),
        ("multi_ppo", "tests.toy_team:parallel_env", "write only tests.toy_team"),
        ("ppo", "pettingzoo.classic.tictactoe_v3", "Use multi_ppo"),
        ("multi_ppo", "tests.toys", "has no parallel_env"),
    ],
)
def test_the_wrong_app_names_the_right_one(app, env, cause, capsys, tmp_path):
    with pytest.raises(SystemExit):
        main(app, [f"--env={env}", f"--run_dir={tmp_path}/run"])
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_what_cannot_work_is_refused():
    with pytest.raises(tfrl.UsageError, match="move together, and the environment's take turns"):
        tfrl.evaluate(tiny(simple_spread_v4.parallel_env(), tfrl.MultiPPO), simple_spread_v4.env())
    with pytest.raises(tfrl.UsageError, match="use multi_ppo"):
        tfrl.MultiDQN(parallel_env(mixed=True))
    with pytest.raises(tfrl.UsageError, match="Use multi_ppo"):
        tfrl.DQN(parallel_env(mixed=True))
    model = keras.Sequential([keras.layers.Dense(3)])
    with pytest.raises(tfrl.UsageError, match="shared_weights=True"):
        tfrl.MultiPPO(parallel_env(), actor=lambda features, size: model)
    team = tiny(parallel_env(), tfrl.MultiPPO)
    with pytest.raises(tfrl.UsageError, match="has no agent c"):
        team.act({"c": np.zeros(2)})
    with pytest.raises(tfrl.UsageError, match="The policy was made for a acting in"):
        tfrl.evaluate(team, counters())
