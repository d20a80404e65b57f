"""The settings of the benchmarks."""

import typing
from dataclasses import dataclass
from typing import Literal

from tfrl.base.errors import UsageError
from tfrl.base.settings import Settings, inherited, setting, tidied

Workload = Literal["pong", "cheetah", "sequences", "stacks", "n_step", "priorities"]
Library = Literal[
    "tfrl",
    "tfrl_overlap",
    "tfrl_baseline",
    "tfrl_graph",
    "tfrl_eager",
    "tfrl_prioritized",
    "tfrl_bfloat16",
    "tfrl_two_workers",
    "sb3",
    "sbx",
]
_SHARED = ("ddpg", "td3", "sac", "dqn", "ppo")
_NEAREST = {"xqc": "sac", "td7": "td3", "pqn": "dqn"}
_ALGORITHMS = {"tfrl": (*_SHARED, *_NEAREST), "sb3": _SHARED, "sbx": (*_SHARED, "crossq")}


def _entrants(given: tuple[str, ...]) -> tuple[str, ...]:
    """A flag of free text may be repeated, so its commas have not been split yet."""
    items = ",".join(given).lower().replace(" ", "").strip("[]()").split(",")
    return tuple(filter(None, items))


def _check_lists(settings: Settings) -> None:
    for name in ("workloads", "libraries", "threads", "replay_capacity", "seeds"):
        if (items := getattr(settings, name, None)) == ():
            raise UsageError(f"{name} must have at least one item.")
        if items and len(set(items)) < len(items):
            raise UsageError(f"{name} has the same item twice.")


@dataclass(frozen=True)
class BenchSettings(Settings):
    rounds: int = setting(5, "Timed rounds for each entrant. The median is shown.", at_least=1)

    def check(self) -> None:
        _check_lists(self)


@dataclass(frozen=True)
class ReplayBenchSettings(BenchSettings):
    workloads: tuple[Workload, ...] = setting(typing.get_args(Workload), "What to time.")
    capacity: tuple[int, ...] = setting(
        (),
        "Transitions in the buffer; several are timed side by side. By default 1,000 frames, or "
        "1,000,000 vectors.",
        at_least=16,
    )
    batch_size: int | None = setting(
        None, "By default 10 frames, or 256 vectors, in a batch.", at_least=1, at_most=65_536
    )
    draws: int = setting(1_000, "Batches that each method samples, in all rounds.", at_least=1)
    batches: int = setting(64, "Batches in one call, for sample_tf xN.", at_least=1, at_most=4096)
    plot: str | None = setting(None, "A .png or .svg file to plot the result in.")

    def check(self) -> None:
        super().check()
        if self.plot is not None and not self.plot.lower().endswith((".png", ".svg")):
            raise UsageError(f"plot must end in .png or .svg, not {self.plot!r}.")


@dataclass(frozen=True)
class TrainBenchSettings(BenchSettings):
    app: Literal["ddpg", "td3", "sac", "dqn", "ppo"] = setting("ddpg", "The algorithm.")
    env: str = setting("HalfCheetah-v4", "A Gymnasium id.")
    libraries: tuple[Library, ...] = setting(
        ("tfrl", "tfrl_graph", "tfrl_eager", "sb3", "sbx"),
        "What to time. The first is compared with the rest. tfrl_two_workers opens two ports that "
        "have no authentication, as distribute does.",
    )
    hidden: tuple[int, ...] = setting((256, 256), "Units in each hidden layer.", at_least=1)
    batch_size: int = setting(256, "Transitions in an update.", at_least=1)
    train_every: int = setting(
        50,
        "Train every this many steps of each environment. For ppo, the rollout, with 10 epochs.",
        at_least=1,
    )
    num_envs: int = setting(1, "Environments, all in one process.", at_least=1, at_most=4096)
    vector: Literal["sync", "native"] = setting(
        "sync", "native gives tfrl, and not the peers, environments that are one array."
    )
    epochs: int = setting(10, "ppo: passes over a rollout.", at_least=1)
    baseline: str | None = setting(None, "A checkout of another version, for tfrl_baseline.")
    updates_per_call: int | None = setting(
        None, "Updates in a learning call. By default, one for each step.", at_least=1
    )
    replay_capacity: tuple[int, ...] = setting(
        (1_000_000,), "Transitions in the buffer; several are timed side by side.", at_least=1
    )
    sleep_ms: float = setting(
        0.0,
        "Milliseconds that each step waits, as for a slow simulator.",
        at_least=0,
        at_most=10_000,
    )
    seconds: float = setting(
        2.0, "Seconds in a round. Many short ones share noise more evenly.", above=0
    )
    threads: tuple[int, ...] = setting(
        (0, 1),
        "Thread counts to try. Each library is shown at its best. 0 is the library's default.",
        at_least=0,
    )

    @property
    def updates(self) -> int:
        return self.updates_per_call or self.train_every * self.num_envs


@dataclass(frozen=True)
class LearningBenchSettings(Settings):
    app: Literal["ddpg", "td3", "sac", "dqn", "ppo", "xqc", "td7", "pqn"] = inherited(
        TrainBenchSettings, "app", "ddpg"
    )
    env: str = inherited(TrainBenchSettings, "env", "HalfCheetah-v4")
    libraries: tuple[str, ...] = tidied(
        setting(
            ("tfrl", "sb3", "sbx"),
            "What to time: tfrl, sb3 or sbx. Each runs the app, or its nearest, or else the "
            "algorithm after a colon, as in sbx:crossq.",
        ),
        _entrants,
    )
    peer_settings: Literal["zoo", "defaults"] = setting(
        "zoo", "The peers' settings: those of the RL Baselines3 Zoo, or the libraries' own."
    )
    seeds: tuple[int, ...] = setting((0, 1, 2), "A run of each library for each.", at_least=0)
    goal: float = setting(4_000.0, "The mean return at which a run ends.")
    steps: int = setting(200_000, "The most steps in a run, which its schedules span.", at_least=1)
    max_seconds: float = setting(600.0, "The most seconds in a run.", above=0)
    peer_noise: float = setting(
        0.0, "ddpg and td3: exploration noise for the peers, in place of any other.", at_least=0
    )
    eval_every: int = setting(2_500, "Steps between evaluations, which are not timed.", at_least=1)
    eval_episodes: int = setting(5, "Episodes in an evaluation.", at_least=1)

    def entrant(self, name: str) -> tuple[str, str]:
        """The library and the algorithm of an item of `libraries`."""
        library, _, algorithm = name.partition(":")
        return library, algorithm or (
            self.app if library == "tfrl" else _NEAREST.get(self.app, self.app)
        )

    def check(self) -> None:
        _check_lists(self)
        for entrant in self.libraries:
            library, algorithm = self.entrant(entrant)
            if algorithm not in _ALGORITHMS.get(library, ()):
                known = "; ".join(f"{x} has {', '.join(each)}" for x, each in _ALGORITHMS.items())
                raise UsageError(f"libraries cannot have {entrant!r}: {known}.")
        if self.steps <= self.eval_every:
            raise UsageError("steps must be above eval_every.")
        if self.peer_noise and self.app not in ("ddpg", "td3"):
            raise UsageError(f"peer_noise is for ddpg and td3, not {self.app}.")


@dataclass(frozen=True)
class PolicyBenchSettings(BenchSettings):
    rounds: int = inherited(BenchSettings, "rounds", 21)
    env: str = setting("HalfCheetah-v4", "A Gymnasium id, with continuous actions.")
    hidden: tuple[int, ...] = inherited(TrainBenchSettings, "hidden", (256, 256))
    calls: int = setting(200, "Observations that an entrant answers in a round.", at_least=1)
    baseline: str | None = setting(None, "A checkout of another version, whose act is timed too.")


@dataclass(frozen=True)
class OfflineBenchSettings(BenchSettings):
    libraries: tuple[Literal["tfrl", "d3rlpy"], ...] = setting(
        ("tfrl", "d3rlpy"), "Whose IQL to time."
    )
    hidden: tuple[int, ...] = inherited(TrainBenchSettings, "hidden", (256, 256))
    batch_size: int = inherited(TrainBenchSettings, "batch_size", 256)
    updates: int = setting(1000, "Updates that an entrant makes in a round.", at_least=1)
    threads: tuple[int, ...] = setting((1, 2), "Each library is timed with each.", at_least=1)
    rows: tuple[int, ...] = setting((1_000_000, 10_000_000), "The CSV files to time.", at_least=2)
