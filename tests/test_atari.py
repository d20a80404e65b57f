"""Atari and MinAtar: what the wrappers do, and what is for learning only."""

import json

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import tfrl
from tests.support import command, differences, flat_state, rows, run, slow, tiny, train
from tests.toys import Lives
from tfrl.cli.main import main
from tfrl.core.parts import parts_of
from tfrl.envs.episodes import SeededEnv
from tfrl.envs.frame_stack import FrameStack
from tfrl.envs.inspecting import task_of
from tfrl.envs.twin import twin_of


@pytest.mark.parametrize(
    ("env_id", "kwargs", "skip"),
    [
        ("ALE/Pong-v5", {}, 4),
        ("PongNoFrameskip-v4", {}, 4),
        ("Pong-v4", {}, 4),
        ("ALE/Pong-v5", {"frameskip": 3}, 3),
    ],
)
def test_a_game_has_no_ops_one_skip_and_four_grey_frames(env_id, kwargs, skip):
    env = tfrl.make_env(env_id, kwargs, max_episode_steps=3)
    for game in (env, twin_of(env)):
        obs, info = game.reset(seed=0)
        assert (obs.shape, obs.dtype) == ((84, 84, 4), np.uint8)
        assert obs[..., 3].any() and not obs[..., :3].any()
        assert 1 <= (no_ops := info["episode_frame_number"]) <= 30
        outcomes = [game.step(0) for _ in range(3)]
        assert outcomes[-1][4]["episode_frame_number"] == no_ops + 3 * skip
        assert [outcome[3] for outcome in outcomes] == [False, False, True]
    assert task_of(env).frame_skip == skip
    assert task_of(tfrl.make_env(**task_of(env).env.as_json())) == task_of(env)


def test_wrappers_around_a_game_leave_its_limit_and_its_stack_as_they_are():
    game = gym.wrappers.ClipReward(gym.wrappers.TimeLimit(tfrl.make_env("ALE/Pong-v5"), 40), -1, 1)
    assert task_of(game).frames == 4
    twin = twin_of(game)
    twin.reset(seed=0)
    assert [twin.step(0)[3] for _ in range(40)] == [False] * 39 + [True]


def test_memory_and_raw_screens_are_left_alone():
    assert tfrl.make_env("ALE/Pong-v5", {"obs_type": "ram"}).observation_space.shape == (128,)
    raw = tfrl.make_env("ALE/Pong-v5", atari_preprocessing=False)
    assert raw.observation_space.shape == (210, 160, 3)
    with pytest.warns(UserWarning, match="no preprocessing"):
        train(tiny(raw, tfrl.DQN, replay_capacity=4), raw, 1)


def vector(mode):
    def make():
        return FrameStack(Lives(length=4, discrete=True), 3)

    if mode is None:
        return make()
    return gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([make], autoreset_mode=mode))


@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep"])
def test_a_lost_life_and_clipping_are_for_learning_only(mode):
    env, episodes = vector(mode), []
    settings = {"clip_rewards": True, "terminal_on_life_loss": True, "n_step": 3, "gamma": 0.5}
    agent = tiny(env, tfrl.DQN, **settings)
    train(agent, env, 4, callbacks=episodes.append)
    assert [(each.episode_return, each.length) for each in episodes] == [(211, 4)]
    parts_of(agent).experience.store.flush()
    batch = parts_of(agent).experience.store.sample(100)
    found = np.column_stack([batch.obs["observation"], batch.reward, batch.discount])
    assert set(map(tuple, found.tolist())) == {
        (0, 0, 0, 1.5, 0),
        (0, 0, 1, 1, 0),
        (0, 1, 2, 1.5, 0.25),  # the frames from before the loss are still there
        (1, 2, 3, 1, 0.5),
    }


@pytest.mark.parametrize("env_id", ["ALE/Breakout-v5", "MinAtar/Freeway-v1"])
def test_an_episode_with_sticky_actions_is_played_again_exactly(env_id):
    kwargs = {"sticky_action_prob": 0.9} if "MinAtar" in env_id else {}
    first, second = (SeededEnv(tfrl.make_env(env_id, kwargs, max_episode_steps=40)) for _ in "ab")
    first.start(3)
    for action in [1] * 40 + [0] * 30:
        first.step(np.array(action))
    assert second.resume(first.record(), replay=True)[1] is None


GAME = ["--env=ALE/Breakout-v5", "--max_episode_steps=60", "--steps=130", "--eval_episodes=1"]
GAME += ["--convolutions=4:8:8", "--hidden=8", "--batch_size=4", "--warmup_steps=100"]
GAME += ["--replay_capacity=500", "--compile=graph", "--noprogress"]


@pytest.fixture(scope="module")
def breakout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("breakout") / "run"
    main("rainbow", [*GAME, f"--run_dir={folder}"])
    return folder


def test_a_run_needs_no_flag_for_atari(breakout):
    settings = json.loads((breakout / "config.json").read_text())["settings"]
    assert settings["clip_rewards"] and settings["terminal_on_life_loss"]
    assert (settings["frame_stack"], settings["v_max"], settings["epsilon"]) == (4, 10, 0)
    found = [(row["step"], row["frames"]) for row in rows(breakout / "progress.csv")]
    assert found == [("60", "240"), ("120", "480")]
    assert list(rows(breakout / "eval.csv")[0])[-1] == "mean_q"


def test_an_export_takes_frames_from_the_wrappers_that_it_names(breakout):
    described = json.loads((breakout / "export" / "policy.json").read_text())
    assert described["inputs"]["observation"]["dtype"] == "uint8"
    preprocessing, stack = described["wrappers"]
    env = gym.make("ALE/Breakout-v5", **preprocessing["env_kwargs"])
    env = gym.wrappers.AtariPreprocessing(env, **preprocessing["arguments"])
    env = gym.wrappers.FrameStackObservation(env, stack["frames"], padding_type="zero")
    ours = tfrl.make_env("ALE/Breakout-v5")
    assert (ours.reset(seed=1)[0][..., :-1] == stack["padding"]).all()
    env.reset(seed=1)
    frames = np.array([np.concatenate(env.step(n % 4)[0], -1) for n in range(40)])
    np.testing.assert_array_equal(frames, [ours.step(n % 4)[0] for n in range(40)])
    lite = Interpreter(str(breakout / "export" / "policy.tflite")).get_signature_runner()
    np.testing.assert_array_equal(
        lite(observation=frames)["action"], tfrl.load(breakout).act(frames)
    )


def test_a_video_holds_the_first_game(breakout, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name = "-odd: name.MP4"
    main(
        "evaluate", [f"--policy={breakout}/export/policy.tflite", "--episodes=2", f"--video={name}"]
    )
    assert json.loads(capsys.readouterr().out)["episodes"] == 2
    assert [path.name for path in tmp_path.iterdir()] == [name]
    meta, *frames = imageio_ffmpeg.read_frames(str(tmp_path / name))
    assert (meta["size"], meta["fps"], len(frames)) == ((160, 210), 15, 61)
    assert max(frames[0]) > 100
    for flags, cause in (
        (["--video=a.gif"], "end in .mp4"),
        (["--video=a.mp4", "--render"], "one of"),
    ):
        with pytest.raises(SystemExit):
            main("evaluate", [f"--run_dir={breakout}", *flags])
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("app", "own"),
    [
        slow("imagined_dqn", "--model_steps=60"),
        slow("meta_rainbow", "--meta_steps=16"),
    ],
)
def test_a_command_on_images_resumes_exactly(app, own, tmp_path):
    """In a process of its own, where the app turns oneDNN on. No batch has all three actions."""
    flags = ["--env=MinAtar/Breakout-v1", "--steps=100", "--batch_size=2", "--warmup_steps=20"]
    flags += [
        "--hidden=8",
        "--train_every=20",
        "--updates_per_step=1",
        "--convolutions=4:3:1, 4:3:1",
    ]
    flags += [own, "--checkpoint_every=50", "--eval_episodes=0", "--noexport", "--run_dir=run"]
    assert "oneDNN" not in run(command(app, *flags, "--resume"), tmp_path).stderr
    whole = flat_state(tfrl.load(tmp_path / "run"))
    max((tmp_path / "run" / "checkpoints").glob("step-*")).unlink()
    run(command(app, *flags, "--resume"), tmp_path)
    assert differences(whole, flat_state(tfrl.load(tmp_path / "run"))) == []


@pytest.mark.slow
@pytest.mark.parametrize("app", ["dqn", "qr_dqn", "rainbow", "meta_rainbow", "imagined_dqn"])
def test_each_agent_trains_resumes_and_exports_on_atari(app, tmp_path):
    flags = ["--env=ALE/Freeway-v5", "--max_episode_steps=90", "--steps=200", "--eval_episodes=1"]
    flags += ["--warmup_steps=100", "--checkpoint_every=150", f"--run_dir={tmp_path}", "--resume"]
    own = {"meta_rainbow": ["--meta_steps=32"], "imagined_dqn": ["--model_steps=120"]}
    main(app, flags + own.get(app, []))
    whole = flat_state(tfrl.load(tmp_path))
    max((tmp_path / "checkpoints").glob("step-*")).unlink()
    main(app, flags)
    assert differences(whole, flat_state(tfrl.load(tmp_path))) == []
