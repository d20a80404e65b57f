"""Learning from logged data, alone and beside an environment."""

import json
import math

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf

import tfrl
from tests.support import TINY_FLAGS, differences, flat_state, rows, slow, tiny, train, weights
from tests.toy_tasks import Legal
from tfrl.algorithms.catalog import AGENTS
from tfrl.algorithms.offline.fitted_q import estimate
from tfrl.base.errors import UsageError
from tfrl.cli.main import main
from tfrl.core.parts import parts_of
from tfrl.envs.player import without_memory

QUIET = {"progress": False, "export": False}
SMALL = ["--hidden=16", "--batch_size=8", "--compile=graph", "--noprogress"]


def two_steps(folder, discrete=False, count=2000):
    """The second step pays for the first action, which should be the first observation's sign."""
    generator = np.random.default_rng(0)
    sign, action = generator.choice([-1.0, 1], count), generator.uniform(-1, 1, (count, 2))
    action = (action > 0).astype(int) if discrete else action
    merit = sign * (2 * action[:, 0] - 1 if discrete else action[:, 0])
    obs = np.stack([np.stack([sign, 0 * sign], 1), np.stack([merit, 1 + 0 * sign], 1)], 1)
    arrays = {"observations": obs.reshape(-1, 2), "actions": action.ravel()}
    arrays |= {"rewards": np.outer(merit, [0, 1]).ravel(), "terminals": [0, 1] * count}
    np.savez(folder / "log.npz", **arrays)
    return tfrl.Dataset.load(folder / "log.npz")


@pytest.fixture(scope="module")
def swings(tmp_path_factory):
    out = tmp_path_factory.mktemp("data") / "swings"
    flags = ["--env=Pendulum-v1", "--max_episode_steps=20", "--episodes=5", f"--out={out}"]
    main("record", ["--random", *flags])
    return out


@pytest.mark.parametrize(
    ("kind", "discrete"), [(tfrl.IQL, False), slow(tfrl.IQL, True), slow(tfrl.TD3BC, False)]
)
def test_it_does_better_than_random_data(kind, discrete, tmp_path):
    data = two_steps(tmp_path, discrete)
    agent = kind(data.task, hidden=(32, 32), batch_size=64, learning_rate=3e-3, tau=0.1)
    tfrl.train_offline(agent, data, 1000, **QUIET)
    actions = agent.act([[1, 0], [-1, 0]]).ravel()
    assert actions.tolist() == [1, 0] if discrete else (actions * [1, -1] > 0.5).all()
    assert agent.q_values([1, 0], 1 if discrete else [0.5]) == pytest.approx(
        0.99 / (2 - discrete), abs=0.2
    )


def test_bc_takes_the_mean_logged_action_and_normalises_from_the_data(tmp_path):
    (tmp_path / "a.csv").write_text("x,u\n" + "100,2\n300,7\n100,4\n300,9\n" * 50 + "0,\n")
    data = tfrl.Dataset.load(tmp_path / "a.csv", obs_columns="x", action_columns="u")
    agent = tfrl.BC(data.task, hidden=(16,), learning_rate=1e-2)
    tfrl.train_offline(agent, data, 500, **QUIET)
    assert agent.act([[100], [300]]).ravel() == pytest.approx([3, 8], abs=0.15)
    assert (agent.encoder.normalizer.mean, agent.encoder.normalizer.variance) == (200, 100**2)
    with pytest.raises(UsageError, match="needs rewards"):
        tfrl.train_offline(tfrl.IQL(data.task), data, 1)


def test_the_weights_of_iql_do_not_depend_on_the_scale_of_rewards(swings):
    agent = tiny(tfrl.Dataset.load(swings).task, tfrl.IQL, advantage_weight=2.0)
    for scale in (1e-3, 1e3):
        found = agent.weight_of(scale * tf.constant([-1.0, 0, 1, 6])).numpy()
        assert found == pytest.approx([1 / math.e, 1, math.e, 100], rel=1e-5)


@pytest.mark.parametrize("app", ["bc", "iql", slow("td3_bc")])
def test_a_run_resumes_exactly_and_ends_with_an_export(app, swings, tmp_path, capsys):
    flags = [f"--data={swings}", f"--run_dir={tmp_path}", "--resume", "--checkpoint_every=25"]
    flags += ["--env=Pendulum-v1", "--eval_every=20", "--eval_episodes=1", "--updates=40", *SMALL]

    def session(*more):
        main(app, [*flags, *more])
        return flat_state(tfrl.load(tmp_path)), [
            rows(tmp_path / x) for x in ("eval.csv", "progress.csv")
        ]

    state, logs = session("--noexport")
    max((tmp_path / "checkpoints").glob("step-*")).unlink()
    again, same_logs = session("--export")
    assert (differences(state, again), same_logs) == ([], logs)
    assert [row["step"] for row in logs[1]] == ["20", "25", "40"]
    described = json.loads((tmp_path / "export/policy.json").read_text())
    assert described["files"]["policy.tflite"]["compared_on"]["observations"] == 100
    main("plot", [str(tmp_path), f"--metric={AGENTS[app].agent_class().metrics[0]}"])
    assert "warning" not in capsys.readouterr().err
    two_steps(tmp_path)
    with pytest.raises(SystemExit):
        main(app, [*flags, f"--data={tmp_path / 'log.npz'}"])


def test_other_data_cannot_resume_a_run(tmp_path):
    first, second = two_steps(tmp_path, True, 50), two_steps(tmp_path, True, 60)
    tfrl.train_offline(tiny(first.task, tfrl.BC), first, 2, tmp_path / "run", **QUIET)
    with pytest.raises(UsageError, match="not the data that this run began with"):
        tfrl.train_offline(tiny(first.task, tfrl.BC), second, 4, tmp_path / "run", resume=True)


def test_from_a_csv_with_masks_to_an_export_that_plays(tmp_path, capsys):
    env = "--env=tests.toy_tasks:Legal-v0"
    main("record", ["--random", env, "--episodes=20", f"--out={tmp_path / 'log.csv'}"])
    data = json.loads(capsys.readouterr().out)["flags"]
    main("iql", [*data, *SMALL, "--action_mask", "--updates=5", f"--run_dir={tmp_path / 'run'}"])
    main("evaluate", [f"--policy={tmp_path / 'run/export'}", env, *data, "--updates=5"])
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert result["mean_length"] == 4
    assert 0.2 < result["action_distance"] < 0.8  # it agrees with half of the random choices


def test_the_estimate_of_a_policy_that_the_log_did_not_follow(tmp_path):
    data = two_steps(tmp_path)
    found = estimate(without_memory(lambda obs: obs["observation"][:, :1] / 2), data, 0.9, 1000, 0)
    assert found["estimated_return"] == pytest.approx(0.9 * 0.5, abs=0.05)
    assert found["logged_return"] == pytest.approx(0, abs=0.05)


def test_a_share_of_each_batch_is_the_datas(tmp_path):
    arrays = {"observations": np.full((9, 3), 0.5), "actions": np.ones(9), "rewards": np.full(9, 7)}
    np.savez(tmp_path / "log.npz", **arrays)
    env, settings = gym.make("Pendulum-v1"), {"data_share": 0.25, "sampler": "prioritized"}
    agent = tiny(env, tfrl.SAC, data=tfrl.Dataset.load(tmp_path / "log.npz"), **settings)
    train(agent, env, 30)
    (batch,) = parts_of(agent).learner.batching.sample()
    assert (batch.reward.numpy() == 7).tolist() == [False] * 6 + [True] * 2
    assert batch.action[-1] == 0.5
    assert batch.index.shape == (6,)


REPLAYING = [
    app for app, x in AGENTS.items() if x.settings.has_replay() and "data" in x.settings.names()
]


@pytest.mark.parametrize(
    "app",
    [
        pytest.param(app, marks=[] if app == "replay_ac" else [pytest.mark.slow])
        for app in REPLAYING
        if "multi" not in app
    ],
)
def test_an_agent_with_data_resumes_exactly(app, tmp_path):
    name = "Pendulum-v1" if AGENTS[app].settings.acts_in == "continuous" else "CartPole-v1"
    main("record", ["--random", f"--env={name}", "--episodes=2", f"--out={tmp_path / 'data'}"])

    def session():
        agent = tiny(gym.make(name), AGENTS[app].agent_class(), data=tmp_path / "data")
        train(agent, gym.make(name), 60, tmp_path / "run", resume=True, checkpoint_every=35)
        return flat_state([agent, parts_of(agent).experience])

    whole = session()
    max((tmp_path / "run/checkpoints").glob("step-*")).unlink()
    assert differences(whole, session()) == []


@pytest.mark.parametrize(
    ("offline", "online"), [("iql", "sac"), slow("td3_bc", "td3"), ("bc", "ddpg")]
)
def test_an_offline_run_goes_on_online(offline, online, swings, tmp_path):
    first, second = (f"--run_dir={tmp_path / name}" for name in "ab")
    main(offline, [f"--data={swings}", "--updates=3", "--noexport", first, *SMALL])
    flags = ["--env=Pendulum-v1", "--steps=2", "--noexport", "--eval_episodes=0", "--compile=graph"]
    main(online, [*flags, f"--init_from={tmp_path / 'a'}", second])
    before, after = (tfrl.load(tmp_path / name) for name in "ab")
    obs = tfrl.Dataset.load(swings).log.obs["observation"]
    np.testing.assert_allclose(after.act(obs), before.act(obs), atol=0.1)  # the filter has moved
    assert np.abs(before.act(obs)).max() > 0.2
    assert after.epsilon == 0
    if offline != "bc":
        assert (weights(after.critic.networks[1]) == weights(before.critic.networks[1])).all()


def test_refusals(swings, tmp_path):
    data, env = tfrl.Dataset.load(swings), gym.make("Pendulum-v1")
    tfrl.train_offline(tiny(env, tfrl.BC), data, 1, tmp_path, **QUIET)
    plain = {"hidden": (16,), "normalize_obs": True}
    causes = {
        "train_offline": lambda: train(tiny(env, tfrl.IQL), env, 5),
        "learns by acting": lambda: tfrl.train_offline(tiny(env), data),
        "no experience of its own": lambda: tiny(env, tfrl.BC).save(tmp_path / "a.zip", True),
        "a log has none": lambda: tiny(env, data=data, recurrent="gru"),
        "does not fit": lambda: train(tiny(Legal(), tfrl.DQN, data=data), Legal(), 1),
        "can go on as sac": lambda: train(tfrl.PPO(env, **plain), env, 1, init_from=tmp_path),
    }
    for cause, call in causes.items():
        with pytest.raises(UsageError, match=cause):
            call()


def test_a_run_goes_on_with_a_new_log_and_its_export_names_the_columns(tmp_path, capsys):
    for name, largest in (("old", 0.9), ("new", 1.5)):
        lines = [f"{n},{-n},{valve},1" for n, valve in enumerate([0.1, largest, 0.5, 0.5])]
        (tmp_path / f"{name}.csv").write_text("\n".join(["x*/,y,valve,reward", *lines]))
    flags = ["--obs_columns=x*/,y", "--action_columns=valve", "--updates=2", "--hidden=4"]
    flags += ["--compile=graph", "--noexport"]
    old, new = (
        [*flags, f"--data={tmp_path / name}.csv", f"--run_dir={tmp_path / name}"]
        for name in ("old", "new")
    )
    main("bc", old)
    main("bc", [*new, f"--init_from={tmp_path / 'old'}"])
    assert tfrl.load(tmp_path / "new").task.action_space.high == pytest.approx([0.9])
    main("export", [f"--run_dir={tmp_path / 'new'}", "--format=c"])
    export = tmp_path / "new" / "export"
    described = json.loads((export / "policy.json").read_text())
    assert described["columns"] == {"obs": ["x*/", "y"], "action": ["valve"]}
    judge = [f"--policy={export / 'policy.c'}", f"--data={tmp_path / 'old.csv'}", "--updates=2"]
    with pytest.raises(SystemExit):
        main("evaluate", [*judge, "--obs_columns=y,x*/"])
    main("evaluate", judge)
    printed = capsys.readouterr()
    assert json.loads(printed.out.splitlines()[-1])["logged_return"] == pytest.approx(2.9701)
    for said in ("1 logged actions are cut", "order: x*/,y", "Give more updates", "too short"):
        assert said in printed.err


def test_stacked_frames_and_masks_go_with_data(tmp_path, capsys):
    env = ["--env=tests.toy_tasks:Legal-v0", "--frame_stack=2"]
    main("record", [*env, "--random", "--episodes=3", f"--out={tmp_path / 'log.csv'}"])
    flags = json.loads(capsys.readouterr().out.splitlines()[-1])["flags"]
    flags += ["--action_mask", "--steps=30", "--noexport", "--compile=graph", *TINY_FLAGS]
    main("dqn", [*env, *flags, "--updates_per_step=1", f"--run_dir={tmp_path / 'run'}"])
    assert int(tfrl.load(tmp_path / "run").updates) == 10
