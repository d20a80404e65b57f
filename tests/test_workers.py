"""Training on several machines, here as two processes on the loopback interface."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import tfrl
from tests import one_update
from tests.support import (
    TINY_FLAGS,
    command,
    differences,
    flat_state,
    rows,
    user_environment,
)
from tfrl.algorithms.catalog import AGENTS
from tfrl.bench.processes import loopback_cluster
from tfrl.cli.main import main

OWN = ["--env=tests.toys:Match-v0", "--resume_episode=replay", "--distribute=multi_worker"]


@contextlib.contextmanager
def workers(arguments, folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen(arguments, cwd=folder, env={**user_environment(), "TF_CONFIG": x}, **pipes)
        for x in loopback_cluster(2)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def finish(arguments, folder):
    with workers(arguments, folder) as processes:
        printed = [process.communicate(timeout=600) for process in processes]
        assert [process.returncode for process in processes] == [0, 0], printed
    return [out for out, _ in printed]


def both(run):
    return [tfrl.load(folder) for folder in (run, run / "workers" / "1")]


def check_equal_weights(run):
    chief, other = both(run)
    apart = differences(flat_state(chief), flat_state(other))
    assert apart
    own = ("generator", "random", "sample", "latest", "noise", "world/counts", "shown")
    assert [path for path in apart if not path[1:].startswith(own)] == []
    assert int(chief.updates)


def test_one_update_on_two_workers_equals_one_on_the_joined_batch(tmp_path):
    printed = finish([sys.executable, "-m", "tests.one_update"], tmp_path)
    chief, other = (json.loads(each.splitlines()[-1]) for each in printed)
    assert chief == other
    for name, alone in one_update.results(slice(None), "none").items():
        np.testing.assert_allclose(chief[name], alone, rtol=1e-4, atol=1e-6, err_msg=name)


@pytest.mark.slow
def test_a_killed_worker_stops_the_other_and_resuming_loses_nothing(tmp_path):
    flags = [*OWN, *TINY_FLAGS, "--normalize_obs", "--steps=3000", "--checkpoint_every=300"]
    flags += ["--updates_per_step=0.2", "--eval_every=1000", "--eval_episodes=1", "--resume"]
    finish(command("ddpg", *flags, "--run_dir=whole"), tmp_path)
    check_equal_weights(tmp_path / "whole")
    assert (tmp_path / "whole" / "export" / "policy.tflite").exists()
    again, stopped = (
        command("ddpg", *flags, "--run_dir=stopped", "--noexport"),
        tmp_path / "stopped",
    )

    def wait_for(step, process):
        while (
            process.poll() is None and not (stopped / f"checkpoints/step-{step:012}.zip").exists()
        ):
            time.sleep(0.01)

    with workers(again, tmp_path) as (chief, other):
        wait_for(600, chief)
        other.kill()
        assert "Another worker has stopped" in chief.communicate(timeout=60)[1]
        assert chief.returncode == 1
    with workers(again, tmp_path) as (chief, other):
        wait_for(1500, chief)
        os.kill(other.pid, signal.SIGTERM)
        assert [each.wait(60) for each in (chief, other)] == [143, 143]
    finish(again, tmp_path)
    for resumed, whole in zip(both(stopped), both(tmp_path / "whole"), strict=True):
        assert differences(flat_state(resumed), flat_state(whole)) == []
    assert rows(stopped / "progress.csv") == rows(tmp_path / "whole" / "progress.csv")


@pytest.mark.slow
@pytest.mark.parametrize("app", [app for app, x in AGENTS.items() if x.settings.distributes])
def test_two_workers_end_with_the_same_weights(app, tmp_path):
    kind = AGENTS[app].settings
    small = [
        *TINY_FLAGS,
        "--rollout_steps=20",
        "--sampler=prioritized",
        "--meta_steps=24",
        "--model_steps=100",
    ]
    flags = [flag for flag in small if flag[2:].partition("=")[0] in kind.names()]
    flags += [
        f"--env_kwargs={json.dumps({'discrete': kind.acts_in == 'discrete'})}",
        "--num_envs=2",
    ]
    finish(
        command(app, *OWN, *flags, "--steps=240", "--normalize_obs", "--noexport", "--run_dir=run"),
        tmp_path,
    )
    check_equal_weights(tmp_path / "run")
    assert tfrl.load(tmp_path / "run").steps == 240


@pytest.mark.parametrize(
    ("app", "flags", "cause"),
    [
        ("ddpg", ["--train_every=episode"], "equal numbers of updates"),
        ("a2c", ["--preset=episodic"], "equal numbers of updates"),
        ("ddpg", ["--compile=xla"], "cannot reach other workers"),
        ("dagger", [], "dagger cannot train on several machines"),
        ("ppo", ["--max_episodes=9"], "use steps"),
    ],
)
def test_what_cannot_be_distributed_says_so(app, flags, cause, tmp_path, monkeypatch, capsys):
    config = {"cluster": {"worker": ["127.0.0.1:1"] * 2}, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with pytest.raises(SystemExit):
        main(app, [*OWN, *flags, f"--run_dir={tmp_path}/run"])
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("config", ["", "{}", '{"cluster": {"ps": ["a:1"]}, "task": {}}'])
def test_a_bad_tf_config(config, monkeypatch, capsys):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(SystemExit):
        main("ppo", [*OWN, "--run_dir=run"])
    assert "needs the variable TF_CONFIG" in capsys.readouterr().err
