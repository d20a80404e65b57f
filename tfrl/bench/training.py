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

from tfrl import machine
from tfrl.bench.arithmetic import operations_in_update, peak_operations
from tfrl.bench.stopwatch import Stopwatch
from tfrl.bench.trainers import PEERS, our_agent, peer, train_forever, warmup_steps
from tfrl.envs.frame_stack import FrameStack
from tfrl.envs.making import make_env
from tfrl.errors import TrainingError
from tfrl.settings.benchmarks import TrainBenchSettings
from tfrl.spaces.observations import ObservationLayout

# For PyTorch and NumPy, for TensorFlow, and for JAX.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "NPROC")


class Entrant(NamedTuple):
    library: str
    replay_capacity: int
    threads: int


def measure(settings: TrainBenchSettings) -> list[dict[str, Any]]:
    """The figures of each library and capacity, at its best thread count."""
    lineup = itertools.product(settings.libraries, settings.replay_capacity, settings.threads)
    turns: dict[Entrant, list[dict[str, float]]] = {Entrant(*each): [] for each in lineup}
    starts, pipes = {}, {}
    with contextlib.ExitStack() as cleanup:
        for entrant in turns:  # one at a time, since their starts are timed
            launched = time.time()
            pipes[entrant] = cleanup.enter_context(_started(entrant, settings))
            start = _answer(entrant, pipes[entrant])
            starts[entrant] = {
                "seconds_to_first_step": start["first_step_at"] - launched,
                "compile_seconds": start["compile_seconds"],
            }
        for _ in range(settings.rounds):
            for entrant, pipe in pipes.items():
                pipe.send(settings.seconds)
                turns[entrant].append(_answer(entrant, pipe))

    def median(entrant: Entrant, name: str = "steps_per_second") -> float:
        return statistics.median(turn[name] for turn in turns[entrant])

    results = []
    for _, group in itertools.groupby(turns, lambda entrant: entrant[:2]):
        best = max(tried := list(group), key=median)
        last = turns[best][-1]
        results.append(
            {
                **best._asdict(),
                "steps_per_second": median(best),
                "rounds": [turn["steps_per_second"] for turn in turns[best]],
                "by_threads": {entrant.threads: median(entrant) for entrant in tried},
                **starts[best],
                "peak_bytes": last["peak_bytes"],
                "share_of_peak": median(best, "share_of_peak") if "share_of_peak" in last else None,
            }
        )
    return results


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
    envs = [make_env(settings.env) for _ in range(settings.num_envs)]
    timing = pipe, warmup_steps(settings), settings.train_every, settings.num_envs
    if isinstance(envs[0], FrameStack):  # it stays outermost, where tfrl looks for it
        watch = envs[0].env = Stopwatch(envs[0].env, *timing)
    else:
        watch = envs[0] = Stopwatch(envs[0], *timing)
    try:
        if entrant.library in PEERS:
            train_forever(peer(entrant.library, envs, settings, entrant.replay_capacity))
        else:
            if ObservationLayout(envs[0].observation_space).has_image:
                machine.prepare_for_images()  # as the apps do
            machine.import_tensorflow_quietly()
            agent = our_agent(entrant.library, envs, settings, entrant.replay_capacity)
            watch.more = _LearningClock(agent)
            train_forever(agent, envs, scratch)
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")


class _LearningClock:
    """Times an agent's learning calls, with their draws, optimizers and all."""

    def __init__(self, agent: Any) -> None:
        self._agent, self._seconds, self._updates = agent, 0.0, 0
        learn = agent.learn

        def timed(updates: int) -> None:
            start = time.perf_counter()
            learn(updates)
            self._seconds += time.perf_counter() - start

        agent.learn = timed

    def __call__(self) -> dict[str, float]:
        before, self._updates = self._updates, int(self._agent.updates)
        seconds, self._seconds = self._seconds, 0.0
        speed = operations_in_update(self._agent) * (self._updates - before) / seconds
        return {"share_of_peak": speed / peak_operations()}


def _answer(entrant: Entrant, pipe: Any) -> dict[str, float]:
    try:
        answer = pipe.recv()
    except EOFError:
        answer = "its process died"
    if isinstance(answer, str):
        raise TrainingError(f"{entrant.library} failed: {answer}")
    return answer
