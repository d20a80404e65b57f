"""The benchmarks run and compare like with like. No test here looks at a speed."""

import dataclasses
import json

import numpy as np
import pytest

import tfrl
from tests.support import command, run
from tests.toys import Match
from tfrl.bench.arithmetic import operations_in_update
from tfrl.bench.replay_peers import NumpyBuffer, cpprb_draw
from tfrl.bench.workloads import GAMMA, WORKLOADS, steps_for
from tfrl.settings.tools import FILES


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
    if not case.sequence_length:
        assert cpprb_draw(case, steps)()["next_obs"].shape == ours.next_obs.shape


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
            "cpprb",
            "add",
        }
        assert set(result["tracing_seconds"]) == {"sample_tf", "sample_tf_many"}
    assert (tmp_path / "F.PNG").read_bytes().startswith(b"\x89PNG")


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
def test_bench_policy(tmp_path):
    printed = run(command("bench_policy", "--hidden=8", "--rounds=1", "--calls=2"), tmp_path).stdout
    assert set(json.loads(printed.splitlines()[-1])["microseconds"]) >= set(FILES.values())


def test_the_operations_of_an_update():
    agent = tfrl.DDPG(Match(), hidden=(10,), batch_size=7)
    actor, critic = 2 * 10 + 10, 3 * 10 + 10
    targets, values = actor + critic, 2 * critic  # the second goes there and back, for the actor
    training = 3 * actor - 2 * 10 + 3 * critic - 3 * 10
    assert operations_in_update(agent) == 2 * 7 * (targets + values + training)
