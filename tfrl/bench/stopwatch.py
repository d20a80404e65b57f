"""Times whatever trains in an environment, from inside that environment."""

import itertools
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym

_CYCLES_BEFORE_TIMING = 3


class Stopwatch(gym.Wrapper):
    """Waits on `pipe` for the length of a turn, and answers with what it measured in it.

    A turn is whole cycles of acting and learning. The first answer is about the start.
    """

    def __init__(self, env: gym.Env, pipe: Any, warmup: int, cycle: int, copies: int) -> None:
        super().__init__(env)
        self._pipe, self._cycle, self._copies = pipe, cycle, copies
        self._steps = -warmup - _CYCLES_BEFORE_TIMING * cycle
        self._start = self._end = 0.0
        self._times: list[float] | None = []
        self.more: Callable[[], dict[str, float]] = dict
        """Further measurements of a turn."""

    def step(self, action: Any) -> Any:
        if self._times is not None:
            self._times.append(time.time())
        is_between_cycles = self._steps >= 0 and not self._steps % self._cycle
        if is_between_cycles and (now := time.perf_counter()) >= self._end:
            speed = {"steps_per_second": self._copies * self._steps / (now - self._start)}
            self._pipe.send({**(self._starting() or speed), **_memory(), **self.more()})
            seconds = self._pipe.recv()
            self._steps, self._start = 0, time.perf_counter()
            self._end = self._start + seconds
        self._steps += 1
        return self.env.step(action)

    def _starting(self) -> dict[str, float]:
        times, self._times = self._times, None
        if times is None:
            return {}
        gaps = [after - before for before, after in itertools.pairwise(times)]
        # What the steps so far took beyond what they take now went on compiling.
        usual_call, usual_step = max(gaps[-self._cycle :]), statistics.median(gaps)
        slow = [gap for gap in gaps if gap > 2 * usual_call + 100 * usual_step]
        return {"first_step_at": times[0], "compile_seconds": sum(x - usual_call for x in slow)}


def _memory() -> dict[str, float]:
    unit = 1 if sys.platform == "darwin" else 1024
    return {"peak_bytes": unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
