"""Times IQL's updates against d3rlpy's, and reading a CSV. The data has HalfCheetah's shapes."""

import contextlib
import functools
import logging
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tfrl
from tfrl.base import machine
from tfrl.bench.processes import answer, started
from tfrl.bench.settings import OfflineBenchSettings

_OBS, _ACTIONS, _EPISODE, _TRANSITIONS = 17, 6, 1000, 100_000
_OBS_COLUMNS = [f"o{n}" for n in range(_OBS)]
_ACTION_COLUMNS = [f"a{n}" for n in range(_ACTIONS)]


def updates_a_second(settings: OfflineBenchSettings) -> dict[str, float]:
    """The median of interleaved rounds, for each library at its best number of threads."""
    entrants = [(library, count) for library in settings.libraries for count in settings.threads]
    speeds: dict[tuple[str, int], list[float]] = {each: [] for each in entrants}
    with contextlib.ExitStack() as processes:
        pipes = {}
        for library, count in entrants:
            work = functools.partial(_serve, library, count, settings)
            pipes[library, count] = processes.enter_context(
                started(work, {"OMP_NUM_THREADS": str(count)})
            )
            answer(library, pipes[library, count])
        for _ in range(settings.rounds):
            for entrant, pipe in pipes.items():
                pipe.send(None)
                speeds[entrant].append(settings.updates / answer(entrant[0], pipe)["seconds"])
    return {
        library: max(statistics.median(speeds[library, count]) for count in settings.threads)
        for library in settings.libraries
    }


def reading(settings: OfflineBenchSettings) -> dict[int, dict[str, float]]:
    """For each size, the `seconds` that a CSV takes to load and the `bytes` that it takes up.

    Each is the median of interleaved rounds, and each load has a new process.
    """
    loads: dict[int, list[dict[str, float]]] = {rows: [] for rows in settings.rows}
    with tempfile.TemporaryDirectory() as folder:
        paths = {rows: _write_csv(Path(folder, f"{rows}.csv"), rows) for rows in loads}
        for _ in range(settings.rounds):
            for rows, path in paths.items():
                with started(functools.partial(_read, path), {}) as pipe:
                    loads[rows].append(answer("reading", pipe))
    return {
        rows: {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
        for rows, rounds in loads.items()
    }


def _table(rows: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (rows, _OBS + _ACTIONS + 1)).astype(np.float32)


def _serve(
    library: str, threads: int, settings: OfflineBenchSettings, pipe: Any, scratch: str
) -> None:
    obs, action, reward = np.split(_table(_TRANSITIONS), [_OBS, _OBS + _ACTIONS], axis=1)
    timeouts = np.arange(1, _TRANSITIONS + 1) % _EPISODE == 0
    arrays = {"observations": obs, "actions": action, "rewards": reward, "timeouts": timeouts}
    arrays["terminals"] = np.zeros_like(timeouts)
    learn = (_ours if library == "tfrl" else _theirs)(arrays, threads, settings, scratch)
    while True:  # the first round is for compiling, and is not counted
        start = time.perf_counter()
        learn()
        pipe.send({"seconds": time.perf_counter() - start})
        pipe.recv()


def _ours(
    arrays: dict[str, Any], threads: int, settings: OfflineBenchSettings, scratch: str
) -> Callable[[], Any]:
    machine.use_threads(threads)
    machine.import_tensorflow_quietly()
    from tfrl.core.parts import parts_of

    np.savez(path := Path(scratch, "log.npz"), **arrays)
    data = tfrl.Dataset.load(path)
    agent = tfrl.IQL(
        data.task, hidden=settings.hidden, batch_size=settings.batch_size, critic_layer_norm=False
    )
    tfrl.train_offline(agent, data, 1, progress=False)
    return lambda: parts_of(agent).learner.learn(settings.updates)


def _theirs(
    arrays: dict[str, Any], threads: int, settings: OfflineBenchSettings, _: str
) -> Callable[[], Any]:
    import d3rlpy
    import structlog
    import torch

    torch.set_num_threads(threads)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    data = d3rlpy.dataset.MDPDataset(**arrays)
    network = d3rlpy.models.VectorEncoderFactory(list(settings.hidden))
    networks = {f"{name}_encoder_factory": network for name in ("actor", "critic", "value")}
    agent = d3rlpy.algos.IQLConfig(batch_size=settings.batch_size, **networks).create(
        device="cpu:0"
    )
    agent.build_with_dataset(data)

    def learn() -> None:
        for _ in range(settings.updates):
            agent.update(data.sample_transition_batch(settings.batch_size))

    return learn


def _write_csv(path: Path, rows: int) -> Path:
    lines = [",".join(row) for row in _table(min(rows, _EPISODE)).astype(str)]
    with path.open("w") as file:
        file.write(",".join(["episode", *_OBS_COLUMNS, *_ACTION_COLUMNS, "reward"]) + "\n")
        for episode, first in enumerate(range(0, rows, _EPISODE)):
            file.write("".join(f"{episode},{line}\n" for line in lines[: rows - first]))
        file.flush()
        os.fsync(file)  # or the disk would still be busy with it while it is timed
    return path


def _read(path: Path, pipe: Any, _: str) -> None:
    columns = {"obs_columns": _OBS_COLUMNS, "action_columns": _ACTION_COLUMNS}
    before, start = _peak_bytes(), time.perf_counter()
    tfrl.Dataset.load(path, episode_column="episode", **columns)
    pipe.send({"seconds": time.perf_counter() - start, "bytes": _peak_bytes() - before})


def _peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # as Linux counts it
