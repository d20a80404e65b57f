"""The benchmarks run and compare like with like. No test here looks at a speed."""

import dataclasses
import json
import math
import sys
import types

import numpy as np
import pytest

import tfrl
from tests.support import command, run
from tests.toys import Match
from tfrl.bench import wrappers
from tfrl.bench.arithmetic import operations_in_update
from tfrl.bench.learning import median_seconds
from tfrl.bench.replay_peers import NumpyBuffer, cpprb_draw
from tfrl.bench.settings import LearningBenchSettings
from tfrl.bench.workloads import GAMMA, WORKLOADS, steps_for
from tfrl.cli.flags import parse_flags
from tfrl.deploy.settings import FILES

HAS_CPPRB = sys.version_info < (3, 14)


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_peers_return_what_tfrl_returns(name):
    case = dataclasses.replace(WORKLOADS[name], capacity=1200, batch_size=1500)
    steps = steps_for(case)
    buffer = tfrl.ReplayBuffer(1200, case.n_step, GAMMA, case.sequence_length, case.frame_stack)
    buffer.extend(*steps)
    ours = buffer.sample(case.batch_size)
    for column, values in NumpyBuffer(case, steps).read(ours.index.numpy()).items():
        expected = getattr(ours, column).numpy()
        if values.dtype.kind == "f":
            np.testing.assert_allclose(values, expected, atol=1e-5)
        else:
            assert np.array_equal(values, expected)
    if HAS_CPPRB and not case.sequence_length:
        assert cpprb_draw(case, steps)()["next_obs"].shape == ours.next_obs.shape


@pytest.mark.slow
def test_bench_replay(tmp_path):
    flags = [
        "--workloads=pong,priorities",
        "--capacity=50",
        "--draws=2",
        "--rounds=2",
        "--batches=3",
    ]
    *table, last = run(
        command("bench_replay", *flags, "--plot=F.PNG"), tmp_path
    ).stdout.splitlines()
    assert len(table) == 4
    for result in json.loads(last)["results"]:
        assert set(result["microseconds"]) == {
            "sample",
            "sample_tf",
            "sample_tf_many",
            "numpy",
            *["cpprb"] * HAS_CPPRB,
            "add",
            "add_and_sample_tf",
        }
        assert set(result["tracing_seconds"]) == {"sample_tf", "sample_tf_many"}
    assert (tmp_path / "F.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_bench_train(tmp_path):
    flags = [
        "--libraries=tfrl,tfrl_graph",
        "--hidden=8",
        "--threads=1",
        "--seconds=0.1",
        "--rounds=3",
    ]
    printed = run(command("bench_train", "--env=Pendulum-v1", *flags), tmp_path).stdout
    first, second = json.loads(printed.splitlines()[-1])["results"]
    assert second["steps_per_second"] == sorted(second["rounds"])[1]
    assert all(first[x] > 0 for x in ("seconds_to_first_step", "peak_bytes", "share_of_peak"))
    assert second["ratio"] == first["steps_per_second"] / second["steps_per_second"]


@pytest.mark.slow
def test_bench_train_with_two_workers_and_a_slow_environment(tmp_path):
    flags = ["--app=ppo", "--libraries=tfrl_two_workers", "--sleep_ms=20", "--train_every=4"]
    flags += ["--env=Pendulum-v1", "--hidden=8", "--threads=1", "--seconds=0.1", "--rounds=1"]
    printed = run(command("bench_train", *flags), tmp_path).stdout
    (result,) = json.loads(printed.splitlines()[-1])["results"]
    assert 0 < result["steps_per_second"] <= 2 / 0.020  # no machine beats the sleep


def test_bench_learning(tmp_path):
    flags = ["--env=Pendulum-v1", "--libraries=tfrl", "--seeds=4", "--eval_every=30"]
    # A step of Pendulum costs at most 16.3, and an episode has 200.
    printed = run(command("bench_learning", *flags, "--goal=-3300"), tmp_path).stdout
    ((mark,),) = json.loads(printed.splitlines()[-1])["curves"]["tfrl"]
    assert mark["steps"] == 30
    assert printed.splitlines()[-2].split() == ["tfrl", *[f"{mark['seconds']:.0f}"] * 2]


@pytest.mark.parametrize(
    "typed",
    [
        ["--libraries=tfrl,sbx:crossq"],
        ["--libraries=[TFRL, SBX: CrossQ,]"],
        ["--libraries=tfrl", "--libraries=sbx:crossq"],
    ],
)
def test_bench_learning_takes_a_list_of_libraries(typed):
    settings = LearningBenchSettings(**parse_flags([LearningBenchSettings], typed))
    assert list(map(settings.entrant, settings.libraries)) == [("tfrl", "ddpg"), ("sbx", "crossq")]


def test_a_run_that_misses_the_goal_counts_as_slower_than_any_other():
    settings = LearningBenchSettings(goal=10)
    fast, slow, missed = (
        [{"seconds": seconds, "mean_return": last}] for seconds, last in [(5, 10), (9, 12), (7, 9)]
    )
    assert median_seconds([fast, missed, slow], settings) == 9
    assert median_seconds([fast, missed, missed], settings) == math.inf


def test_the_clock_stops_for_an_evaluation(monkeypatch):
    clock, marks = types.SimpleNamespace(now=103), []
    monkeypatch.setattr(wrappers, "time", types.SimpleNamespace(time=lambda: clock.now))

    def evaluate():
        clock.now += 50
        return 0.0

    env = wrappers.Examiner(Match(), types.SimpleNamespace(send=marks.append), 100, 2, evaluate)
    env.reset(seed=0)
    for _ in range(5):
        env.step(env.action_space.sample())
        clock.now += 1
    assert [(mark["steps"], mark["seconds"]) for mark in marks] == [(2, 5), (4, 7)]


@pytest.mark.slow
def test_bench_policy(tmp_path):
    printed = run(command("bench_policy", "--hidden=8", "--rounds=1", "--calls=2"), tmp_path).stdout
    assert set(json.loads(printed.splitlines()[-1])["microseconds"]) >= set(FILES.values())


@pytest.mark.slow
def test_bench_offline(tmp_path):
    flags = ["--libraries=tfrl", "--hidden=8", "--threads=1", "--updates=2", "--rows=2500"]
    printed = json.loads(run(command("bench_offline", *flags), tmp_path).stdout.splitlines()[-1])
    assert printed["updates_a_second"]["tfrl"] > 0
    assert printed["csv"]["2500"]["seconds"] > 0


def test_the_operations_of_an_update():
    agent = tfrl.DDPG(Match(), hidden=(10,), batch_size=7)
    actor, critic = 2 * 10 + 10, 3 * 10 + 10
    targets, values = actor + critic, 2 * critic  # the second goes there and back, for the actor
    training = 3 * actor - 2 * 10 + 3 * critic - 3 * 10
    assert operations_in_update(agent) == 2 * 7 * (targets + values + training)
