"""Kills, failing environments, full disks, and runs that start from other runs."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
import types
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tfrl
from tests.support import (
    TINY_FLAGS,
    command,
    differences,
    flat_state,
    rows,
    run,
    slow,
    tiny,
    train,
    user_environment,
    weights,
)
from tests.toys import Counter, Faulty, Match, Spaces
from tfrl.base.errors import TfrlWarning
from tfrl.cli.main import main
from tfrl.core.parts import parts_of

CHEETAH = ["--env=HalfCheetah-v4", "--max_episode_steps=130"]
KILLED = {
    "ddpg": [*CHEETAH, "--steps=16000", "--checkpoint_every=300", "--noise=ou", *TINY_FLAGS],
    "rainbow": [
        *["--env=ALE/Pong-v5", "--max_episode_steps=150", "--steps=4400", "--checkpoint_every=100"],
        *["--convolutions=4:8:8", "--replay_capacity=1000", *TINY_FLAGS],
    ],
    "ppo": [
        *CHEETAH,
        "--steps=44000",
        "--checkpoint_every=1000",
        "--num_envs=4",
        "--rollout_steps=64",
    ],
    "multi_ppo": [
        "--env=mpe2.simple_spread_v4",
        "--steps=9000",
        "--checkpoint_every=210",
        "--rollout_steps=128",
    ],
    "pi_iw": [
        "--env=tfrl/KeyDoor-v1",
        "--steps=13000",
        "--checkpoint_every=300",
        "--convolutions=4:8:8",
    ],
}


def last_checkpoint(folder):
    return max((folder / "checkpoints").glob("step-*.zip"), default=None)


def stored(folder):
    """Every byte of the last checkpoint but the time."""
    with zipfile.ZipFile(last_checkpoint(folder)) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    found["state.json"] = json.loads(found["state.json"])
    del found["state.json"]["run"]["seconds"]
    return found


def stop_and_resume(app, flags, signals, folder):
    """Each signal comes at a random time after a new checkpoint, and each third one in a save."""
    flags = [*flags, "--eval_every=2000", "--eval_episodes=1", "--noexport", "--resume"]
    run(command(app, "--run_dir=whole", *flags), folder)
    again, stopped = command(app, "--run_dir=stopped", *flags), folder / "stopped"
    generator, cut_saves = random.Random(0), 0

    def is_saving():
        return any(stopped.glob("checkpoints/step-*.partial"))

    for count, number in enumerate(signals):
        before = last_checkpoint(stopped)
        process = subprocess.Popen(
            again, cwd=folder, env=user_environment(), start_new_session=True
        )
        while process.poll() is None and last_checkpoint(stopped) == before:
            time.sleep(0.005)
        if count % 3:
            time.sleep(generator.uniform(0, 0.3))
        else:
            while process.poll() is None and not is_saving():
                pass
        os.killpg(process.pid, number)  # any workers get it too, as from a terminal
        assert process.wait(60) == (-number if number == signal.SIGKILL else 128 + number)
        cut_saves += is_saving()
    run(again, folder)
    assert stored(stopped) == stored(folder / "whole")
    for name in ("progress.csv", "eval.csv"):
        assert rows(stopped / name) == rows(folder / "whole" / name)
    assert not is_saving()
    return cut_saves


@pytest.mark.parametrize(
    "signals", [[signal.SIGKILL], slow([signal.SIGKILL, signal.SIGINT, signal.SIGTERM])]
)
def test_a_run_that_is_killed_and_resumed_ends_as_one_that_was_not(signals, tmp_path):
    flags = [*KILLED["ddpg"], "--num_envs=2", "--vector=async", "--compile=graph"]
    stop_and_resume("ddpg", [*flags, f"--steps={2000 * len(signals)}"], signals, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("app", KILLED)
def test_twenty_kills_change_nothing(app, tmp_path):
    cut_saves = stop_and_resume(app, KILLED[app], [signal.SIGKILL] * 20, tmp_path)
    print(f"{app}: {cut_saves} kills left half a checkpoint")
    assert cut_saves


@pytest.mark.parametrize(
    ("kind", "copies", "kept"), [(tfrl.DDPG, 1, 44), (tfrl.PPO, 2, 88), (tfrl.PiIW, 1, None)]
)
def test_an_environment_that_raises_leaves_a_checkpoint(kind, copies, kept, tmp_path):
    def session(at):
        envs = [Faulty("raise", at, discrete=kind is tfrl.PiIW) for _ in range(copies)]
        agent = tiny(
            envs,
            kind,
            compile="eager" if kept else "graph",
            **({"warmup_steps": 99} if kept == 44 else {}),
        )
        train(agent, envs, 600 if kept is None else 100, tmp_path, resume=True)
        return agent

    with pytest.raises(OSError, match="the cable came out"):
        session(at=45 if kept else 500)
    saved, episodes = tfrl.load(tmp_path).steps, rows(tmp_path / "progress.csv")
    assert saved == kept if kept else 100 < saved < 500
    with pytest.warns(TfrlWarning, match="A new one begins"):
        assert session(at=0).steps >= 100
    assert rows(tmp_path / "progress.csv")[: len(episodes)] == episodes


def test_a_worker_that_raises_leaves_a_checkpoint_and_its_traceback(tmp_path, capsys):
    flags = ["--env=tests.toys:Faulty-v0", '--env_kwargs={"fault": "raise"}', "--vector=async"]
    with pytest.raises(SystemExit):
        main("ddpg", [*flags, f"--run_dir={tmp_path}"])
    assert 'toys.py", line' in capsys.readouterr().err
    assert tfrl.load(tmp_path).steps == 49


def test_a_disk_that_fills_during_a_save_leaves_the_last_checkpoint_whole(tmp_path):
    env = Spaces(spaces.Box(-1, 1, (500,)))
    train(tiny(env, warmup_steps=999), env, 10, tmp_path)
    before, limits = last_checkpoint(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    content = before.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(content) + 9_999, limits[1]))
    try:
        with pytest.raises(tfrl.StorageError, match=r"99\.zip: File too large.*10\.zip, is whole"):
            train(tiny(env, warmup_steps=999), env, 99, tmp_path, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(before.parent.iterdir()) == [before]
    assert before.read_bytes() == content


def idle_run(folder, steps, **settings):
    train(
        tiny(Match(), warmup_steps=999),
        gym.make("Match-v0"),
        steps,
        folder,
        resume=True,
        **settings,
    )


def test_a_disk_that_is_full_for_the_logs_or_the_export_says_so(tmp_path):
    idle_run(tmp_path, 10, eval_episodes=1)  # so that the next run has no new best to save
    agent, limits = tiny(Match()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, ((tmp_path / "config.json").stat().st_size + 9, limits[1])
    )
    try:
        with pytest.raises(tfrl.StorageError, match=r"tfevents.*File too large.*10\.zip, is whole"):
            idle_run(tmp_path, 99, checkpoint_every=0, eval_episodes=1, eval_every=1)
        with pytest.raises(tfrl.StorageError, match=r"Cannot write .*export: File too large"):
            tfrl.export(agent, tmp_path / "export")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_second_command_is_refused_the_directory_of_a_running_one(tmp_path, capsys):
    flags = [*KILLED["ddpg"], "--steps=1000000", "--compile=graph", "--resume"]
    flags.append(f"--run_dir={tmp_path}")
    process = subprocess.Popen(command("ddpg", *flags), env=user_environment())
    try:
        while process.poll() is None and not last_checkpoint(tmp_path):
            time.sleep(0.05)
        with pytest.raises(SystemExit):
            main("ddpg", flags)
        assert "Another process" in capsys.readouterr().err
        assert process.poll() is None
    finally:
        process.kill()


def test_a_run_that_has_lost_its_checkpoints_keeps_its_results(tmp_path):
    idle_run(tmp_path, 30)
    last_checkpoint(tmp_path).unlink()
    with pytest.raises(tfrl.UsageError, match="has lost its checkpoints"):
        idle_run(tmp_path, 30)


def test_other_files_among_the_checkpoints_stay(tmp_path):
    idle_run(tmp_path, 10)
    (folder := tmp_path / "checkpoints" / "step-000000000010").mkdir()
    (copy := folder.with_name("step-000000000010 copy.zip")).touch()
    idle_run(tmp_path, 40, checkpoint_every=10)
    assert folder.exists() and copy.exists()


@pytest.mark.parametrize(
    ("damage", "loses"),
    [
        (lambda text: text + b"\xff" + bytes(140_000), False),
        (lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"), False),
        (lambda text: text[:-12], True),
        (lambda text: text.replace(b",", b";"), False),
    ],
)
def test_a_damaged_table_does_not_stop_a_run(damage, loses, tmp_path, recwarn):
    idle_run(tmp_path, 30)
    table = tmp_path / "progress.csv"
    before = rows(table)
    table.write_bytes(damaged := damage(table.read_bytes()))
    idle_run(tmp_path, 60)
    assert (rows(table)[: len(before)] == before) != loses
    assert [x.read_bytes() for x in tmp_path.glob("progress.damaged*")] == [damaged] * loses
    assert any("has lost" in str(each.message) for each in recwarn) == loses


def test_another_version_of_a_package_gets_a_warning(tmp_path):
    idle_run(tmp_path, 10)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace(np.__version__, "1.0"))
    with pytest.warns(TfrlWarning, match=r"had numpy 1\.0"):
        idle_run(tmp_path, 20)


@pytest.mark.parametrize("kind", [tfrl.PPO, tfrl.PiIW])
@pytest.mark.parametrize(
    ("reward", "cause"), [(None, "one number"), ([1, 2], "one number"), (np.nan, "not finite")]
)
def test_a_reward_that_is_no_number(kind, reward, cause):
    env = gym.wrappers.TransformReward(Match(True), lambda _: reward)
    with pytest.raises(tfrl.Error, match=f"reward .*{cause}"):
        train(tiny(env, kind, compile="eager"), env, 9)


def test_without_the_replay_a_checkpoint_is_small_and_the_buffer_fills_again(tmp_path):
    env = Spaces(spaces.Box(-1, 1, (500,)))
    train(
        tiny(env, compile="eager", updates_per_call=1), env, 40, tmp_path, checkpoint_replay=False
    )
    assert stored(tmp_path)["state.json"]["experience"] is None
    agent = tiny(env, compile="eager", updates_per_call=1)
    with pytest.warns(TfrlWarning, match="no replay buffer"):
        train(agent, env, 70, tmp_path, resume=True)
    # Updates at steps 30 and 40, and then none until 20 new rows are there.
    assert (agent.steps, len(parts_of(agent).experience.store), int(agent.updates)) == (70, 30, 3)


def test_init_from_refuses_networks_of_another_kind(tmp_path):
    train(tiny(Match(), tfrl.PPO), Match(), 1, tmp_path / "first")
    for agent, cause in (
        (tiny(Match(), tfrl.PPO, activation="relu"), "have activation=tanh"),
        (tiny(Match(), tfrl.PPO, hidden=(3,)), r"have hidden=\(16,\)"),
        (tiny(Match(), tfrl.A2C), "a run of ppo, not of a2c"),
        (tiny(Counter(), tfrl.PPO), "made for observations"),
    ):
        env = Spaces(agent.task.observation_space)
        with pytest.raises(tfrl.UsageError, match=cause):
            train(agent, env, 1, tmp_path / "second", init_from=tmp_path / "first")
    assert not (tmp_path / "second").exists()


def test_init_from_keeps_to_a_fixed_temperature(tmp_path):
    train(tiny(Match(), tfrl.SAC), Match(), 1, tmp_path)
    agent = tiny(Match(), tfrl.SAC, learn_temperature=False, temperature=0.25)
    train(agent, Match(), 30, init_from=tmp_path)
    assert agent.latest["temperature"] == 0.25


def test_only_the_same_class_resumes_a_run(tmp_path):
    class Own(tfrl.DDPG):
        pass

    train(tiny(Match(), Own), Match(), 1, tmp_path)
    with pytest.raises(tfrl.UsageError, match="is a Own, so a DDPG cannot resume"):
        train(tiny(Match()), Match(), 2, tmp_path, resume=True)


def test_a_resumed_run_does_not_start_from_its_source_again(tmp_path):
    def session(steps):
        agent = tiny(Match(), compile="eager", updates_per_call=1)
        train(agent, Match(), steps, tmp_path / "second", resume=True, init_from=tmp_path / "first")
        return agent

    train(first := tiny(Match(), seed=1), Match(), 1, tmp_path / "first")
    trained = session(30)
    assert (weights(trained.actor) != weights(first.actor)).any()
    assert differences(flat_state(session(30)), flat_state(trained)) == []


@pytest.mark.parametrize(
    ("space", "observation", "cause"),
    [
        (spaces.Discrete(3), 3, "holds 3, which is outside Discrete"),
        (spaces.MultiDiscrete([2, 2]), [1, -1], "holds -1, which is outside"),
        (spaces.Box(0, 255, (2,), np.uint8), [0.0, 0.5], "holds 0.5, which is outside"),
        (spaces.Box(0, 255, (1,), np.uint8), np.array([256]), "holds 256"),
        (spaces.Dict(x=spaces.Discrete(2)), {"y": 0}, "x should be Discrete"),
    ],
)
def test_an_observation_that_its_space_cannot_hold(space, observation, cause):
    env = gym.wrappers.TransformObservation(Spaces(space), lambda _: observation, space)
    with pytest.raises(tfrl.UsageError, match=f"does not match its space: .*{cause}"):
        train(tiny(env), env, 3)


def test_an_old_gym_environment(tmp_path, monkeypatch):
    class NoSeed(Counter):
        def reset(self):
            return np.zeros(1)

    class NoInfo(Match):
        def reset(self, **arguments):
            return super().reset(**arguments)[0]

    class Done(Counter):
        def step(self, action):
            return np.zeros(1), 0.0, False, {}

    old = type("Env", (), {"__module__": "gym.core"})()
    for env in (old, NoSeed(), NoInfo(), Done(), gym.wrappers.TimeLimit(Done(), 9)):
        with pytest.raises(tfrl.UsageError, match="the old gym"):
            train(tiny(env), env, 3)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old_envs.py").write_text("import gym")
    registry = types.SimpleNamespace(envs=types.SimpleNamespace(registry={"Old-v0": None}))
    for module in (None, registry):  # not installed, and installed
        monkeypatch.setitem(sys.modules, "gym", module)
        with pytest.raises(tfrl.UsageError, match="the old gym"):
            tfrl.make_env("old_envs:Old-v0")


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("tf2onnx", "onnx", ["export", "--run_dir=x", "--format=onnx"]),
        ("mpe2", "envs", ["multi_ppo", "--env=mpe2.simple_spread_v4"]),
        ("sbx", "bench", ["bench_train", "--libraries=sbx"]),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, extra, arguments, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SystemExit):
        main(arguments=arguments)
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err


@pytest.mark.slow
def test_memory_is_level_once_the_buffer_is_full(tmp_path):
    import psutil

    flags = ["--env=HalfCheetah-v4", "--steps=300000", "--replay_capacity=50000", "--hidden=64,64"]
    flags += ["--updates_per_step=0.1", "--eval_episodes=1", "--noexport", f"--run_dir={tmp_path}"]
    process = psutil.Popen(command("ddpg", *flags), env=user_environment())
    log, sizes = tmp_path / "progress.csv", []
    while process.poll() is None:
        if log.exists() and 100 < log.read_text().count("\n") <= 300:  # episodes of 1,000 steps
            sizes.append(process.memory_info().rss)
        time.sleep(0.5)
    print(f"from {min(sizes):,} to {max(sizes):,} bytes")
    assert process.returncode == 0
    assert max(sizes) < 1.03 * min(sizes)
