"""The bench_train app."""

import json
from typing import Any

from tfrl.algorithms.catalog import AGENTS
from tfrl.base.errors import UsageError, format_size
from tfrl.bench.baseline import check_baseline
from tfrl.bench.settings import TrainBenchSettings
from tfrl.bench.table import table
from tfrl.bench.trainers import check_can_train
from tfrl.bench.training import measure


def run(given: dict[str, Any]) -> None:
    settings = TrainBenchSettings(**given)
    check_can_train(settings.libraries, settings.app, settings.env)
    if settings.baseline or "tfrl_baseline" in settings.libraries:
        check_baseline(settings.baseline)
    if settings.vector == "native" and (
        settings.sleep_ms or "tfrl_two_workers" in settings.libraries
    ):
        raise UsageError("vector=native goes with neither sleep_ms nor tfrl_two_workers.")
    results = measure(settings)
    for result in results:
        result["ratio"] = results[0]["steps_per_second"] / result["steps_per_second"]
    header = [
        AGENTS[settings.app].class_name,
        "capacity",
        "threads",
        "steps/s",
        "slowest",
        "fastest",
        "first / this",
        "first step (s)",
        "compile (s)",
        "peak memory",
        "of NumPy's matmul",
    ]
    print(table(header, [_row(result) for result in results]))
    print(json.dumps({"settings": settings.as_json(), "results": results}))


def _row(result: dict[str, Any]) -> list[str]:
    speeds = result["steps_per_second"], min(result["rounds"]), max(result["rounds"])
    return [
        result["library"],
        f"{result['replay_capacity']:,}",
        str(result["threads"] or "default"),
        *(f"{speed:,.0f}" for speed in speeds),
        f"{result['ratio']:.2f}",
        f"{result['seconds_to_first_step']:.1f}",
        f"{result['compile_seconds']:.1f}",
        format_size(result["peak_bytes"]),
        "" if result["share_of_peak"] is None else f"{result['share_of_peak']:.0%}",
    ]
