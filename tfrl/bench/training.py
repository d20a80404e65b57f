"""Times training. Each entrant trains in its own process, and is paused between its turns."""

import contextlib
import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym

from tfrl import machine
from tfrl.bench.trainers import PEERS, WARMUP_STEPS, train_forever
from tfrl.envs.frame_stack import FrameStack
from tfrl.envs.making import make_env
from tfrl.errors import TrainingError
from tfrl.settings.benchmarks import TrainBenchSettings

_CALLS_BEFORE_TIMING = 3
# For PyTorch and NumPy, for TensorFlow, and for JAX.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "NPROC")


class Entrant(NamedTuple):
    library: str
    replay_capacity: int
    threads: int


def measure(settings: TrainBenchSettings) -> list[dict[str, Any]]:
    """Steps a second for each library and capacity, at its best thread count."""
    lineup = itertools.product(settings.libraries, settings.replay_capacity, settings.threads)
    speeds: dict[Entrant, list[float]] = {Entrant(*each): [] for each in lineup}
    with contextlib.ExitStack() as cleanup:
        pipes = {each: cleanup.enter_context(_started(each, settings)) for each in speeds}
        for entrant, pipe in pipes.items():
            _answer(entrant, pipe)
        for _ in range(settings.rounds):
            for entrant, pipe in pipes.items():
                pipe.send(settings.seconds)
                speeds[entrant].append(_answer(entrant, pipe))
    medians = {entrant: statistics.median(rounds) for entrant, rounds in speeds.items()}
    results = []
    for _, group in itertools.groupby(speeds, lambda entrant: entrant[:2]):
        tried = {entrant: medians[entrant] for entrant in group}
        best = max(tried, key=tried.__getitem__)
        by_threads = {entrant.threads: speed for entrant, speed in tried.items()}
        timing = {
            "steps_per_second": medians[best],
            "rounds": speeds[best],
            "by_threads": by_threads,
        }
        results.append({**best._asdict(), **timing})
    return results


class _Stopwatch(gym.Wrapper):
    """Times whatever trains in it, over whole cycles of acting and learning."""

    def __init__(self, env: gym.Env, pipe: Any, cycle: int) -> None:
        super().__init__(env)
        self._pipe, self._cycle = pipe, cycle
        self._steps = -WARMUP_STEPS - _CALLS_BEFORE_TIMING * cycle
        self._start = self._end = 0.0

    def step(self, action: Any) -> Any:
        is_between_cycles = self._steps >= 0 and not self._steps % self._cycle
        if is_between_cycles and (now := time.perf_counter()) >= self._end:
            self._pipe.send(self._steps / (now - self._start))
            seconds = self._pipe.recv()
            self._steps, self._start = 0, time.perf_counter()
            self._end = self._start + seconds
        self._steps += 1
        return self.env.step(action)


@contextlib.contextmanager
def _started(entrant: Entrant, settings: TrainBenchSettings) -> Iterator[Any]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as scratch:
        process = context.Process(target=_train, args=(entrant, settings, theirs, scratch))
        if entrant.threads:  # set here, since some libraries read them on import
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(entrant.threads)))
        process.start()
        os.environ.clear()
        os.environ.update(before)
        theirs.close()
        try:
            yield ours
        finally:
            process.kill()
            process.join()


def _train(entrant: Entrant, settings: TrainBenchSettings, pipe: Any, scratch: str) -> None:
    warnings.simplefilter("ignore")
    env = make_env(settings.env)
    if isinstance(env, FrameStack):  # it stays outermost, where tfrl looks for it
        env.env = _Stopwatch(env.env, pipe, settings.train_every)
    else:
        env = _Stopwatch(env, pipe, settings.train_every)
    if len(env.observation_space.shape or ()) == 3 and entrant.library not in PEERS:
        machine.prepare_for_images()  # as the apps do
        machine.import_tensorflow_quietly()
    try:
        train_forever(entrant.library, env, settings, entrant.replay_capacity, scratch)
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")


def _answer(entrant: Entrant, pipe: Any) -> float:
    try:
        answer = pipe.recv()
    except EOFError:
        answer = "its process died"
    if isinstance(answer, str):
        raise TrainingError(f"{entrant.library} failed: {answer}")
    return answer
