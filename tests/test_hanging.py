"""A run can be ended while its environment hangs. None of this needs TensorFlow."""

import contextlib
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import slow, user_environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It hangs in the C library.")

PROGRAM = """
import ctypes, os, sys, time
import gymnasium as gym, numpy as np
from tests.toys import Counter
from tfrl.cli.environments import Environments
from tfrl.run.signals import StopSignal
from tfrl.spaces.env_settings import EnvSettings

class Hung(Counter):
    def step(self, action):
        print(os.getpid(), flush=True)
        if sys.argv[2] == "python":
            time.sleep(600)
        # A lock that is taken twice is deaf to signals. PyDLL holds the GIL too.
        libc, lock = getattr(ctypes, sys.argv[2])(None), ctypes.create_string_buffer(64)
        libc.pthread_mutex_lock(lock), libc.pthread_mutex_lock(lock)

gym.register("Hung-v0", Hung)
if __name__ == "__main__":
    with Environments() as environments:
        environments.open_first(EnvSettings("Hung-v0"), sys.argv[1])
        envs = environments.for_training(1, False)
        envs.start(0)
        with StopSignal().listening():
            envs.step(np.zeros((1, 1)))
"""


@contextlib.contextmanager
def hung(folder, vector, how):
    (folder / "program.py").write_text(PROGRAM)
    command = [sys.executable, folder / "program.py", vector, how]
    with subprocess.Popen(command, env=user_environment(), stdout=subprocess.PIPE) as run:
        stepping = psutil.Process(int(run.stdout.readline()))
        try:
            yield run, stepping
        finally:
            run.kill()
            with contextlib.suppress(psutil.NoSuchProcess):
                stepping.kill()


def ends(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(600):
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.1)
        return False
    return True


@pytest.mark.parametrize(
    ("vector", "how"),
    [
        ("sync", "python"),
        slow("sync", "CDLL"),
        slow("async", "PyDLL"),
    ],
)
def test_a_second_sigterm_ends_the_run(vector, how, tmp_path):
    with hung(tmp_path, vector, how) as (run, stepping):
        run.terminate()
        time.sleep(1)
        assert run.poll() is None
        run.terminate()
        assert run.wait(60) == 128 + signal.SIGTERM
        assert ends(stepping)


def test_a_worker_that_hangs_with_the_gil_does_not_outlive_a_killed_run(tmp_path):
    with hung(tmp_path, "async", "PyDLL") as (run, worker):
        run.kill()
        assert ends(worker)
