"""Helpers that several test files share."""

import csv
import itertools
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import tests.toys  # noqa: F401
import tfrl
from tfrl.algorithms.catalog import AGENTS
from tfrl.base.state import Rows, capture
from tfrl.core.parts import parts_of

ONLINE = {app: entry for app, entry in AGENTS.items() if not entry.settings.is_offline}
ROOT = Path(__file__).parent.parent
TINY = {"hidden": (16,), "batch_size": 8, "warmup_steps": 20, "train_every": 10}
TINY |= {"replay_capacity": 200, "updates_per_step": 1, "target_every": 4, "atoms": 11}
TINY |= {"meta_steps": 24, "model_steps": 100, "model_freq": 3, "codes": 16, "code_size": 4}
TINY |= {"rollout_steps": 20, "epochs": 2, "nodes": 4}
TINY |= {"compile": "graph"}  # XLA takes several times as long to compile as these tests to run
TINY_FLAGS = ["--hidden=16", "--batch_size=8", "--warmup_steps=20", "--train_every=10"]
QUIET = {"progress": False, "export": False, "eval_episodes": 0, "resume_episode": "replay"}


def tiny(env=None, agent_class=None, **settings):
    agent_class = agent_class or tfrl.DDPG
    small = {k: v for k, v in TINY.items() if k in agent_class.settings_class.names()}
    return agent_class(env or gym.make("Match-v0"), **{**small, **settings})


def train(agent, env, steps, run_dir=None, **settings):
    return tfrl.train(agent, env, steps, run_dir, **{**QUIET, **settings})


def command(app, *flags):
    return [sys.executable, "-m", f"apps.{app}", *map(str, flags)]


def user_environment():
    """That of a user's shell: it does not quieten TensorFlow."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith("TF_")}
    return {**variables, "PYTHONPATH": str(ROOT)}


def run(arguments, cwd, check=True):
    done = subprocess.run(
        arguments, cwd=cwd, env=user_environment(), capture_output=True, text=True, timeout=900
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def rows(path, without=("seconds",)):
    with Path(path).open(newline="") as file:
        return [{k: v for k, v in row.items() if k not in without} for row in csv.DictReader(file)]


def flat_state(value):
    """Every saved value of a live object, by its path."""
    return flat_tree(capture(with_parts(value)))


def with_parts(value):
    if isinstance(value, dict):
        return {key: with_parts(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(with_parts, value))
    return parts_of(value) if hasattr(value, "part_classes") else value


def players(agent):
    """The agent that plays each name. One that is alone has no name."""
    return {name: each.agent for name, each in parts_of(agent).players.items()}


def members(team):
    return [each.parts.agent for each in team.members]


def flat_tree(tree, path=""):
    if not isinstance(tree, dict | list):
        return {path: tree.whole() if isinstance(tree, Rows) else tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {k: v for key, branch in branches for k, v in flat_tree(branch, f"{path}/{key}").items()}


def differences(first, second):
    assert first.keys() == second.keys()
    return [path for path in first if not np.array_equal(first[path], second[path])]


def weights(network):
    return np.concatenate([weight.ravel() for weight in network.get_weights()])


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


def slow_for(cases, *costly):
    """The cases of one argument, with the costly ones marked as slow."""
    assert set(costly) <= set(cases)
    return [slow(case) if case in costly else case for case in cases]


def pairs_then_all(options, allowed=lambda case: True):
    """Every allowed combination. Enough to cover each pair of values run always, the rest slow."""
    cases = [dict(zip(options, each, strict=True)) for each in itertools.product(*options.values())]
    cases = list(filter(allowed, cases))
    pairs = [set(itertools.combinations(case.items(), 2)) for case in cases]
    uncovered, chosen = set().union(*pairs), set()
    while uncovered:
        best = max(range(len(cases)), key=lambda number: len(pairs[number] & uncovered))
        chosen.add(best)
        uncovered -= pairs[best]
    return [
        pytest.param(
            case,
            id="-".join(map(str, case.values())),
            marks=() if number in chosen else pytest.mark.slow,
        )
        for number, case in enumerate(cases)
    ]
