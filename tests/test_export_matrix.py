"""Every agent, space and format, played in a process that cannot import tfrl."""

import itertools
import json
import sys

import numpy as np
import pytest
from gymnasium import spaces

import tfrl
from tests.support import ONLINE, ROOT, pairs_then_all, players, run, slow, tiny
from tests.toy_team import Together
from tests.toys import Spaces
from tfrl.algorithms.catalog import AGENTS
from tfrl.deploy.exported import ExportedPolicy
from tfrl.deploy.settings import FILES

PARTS = spaces.Tuple([spaces.MultiDiscrete([[2, 3], [4, 2]], np.int32), spaces.MultiBinary(3)])
OBSERVATIONS = {
    "matrix": spaces.Box(-9, 9, (2, 2), np.float64),
    "image": spaces.Box(0, 255, (8, 9, 3), np.uint8),
    # Two inputs of one shape, in an order that is not that of their names.
    "dict": spaces.Dict(
        [
            ("Zoom Level", spaces.Box(0, 1, (2,), bool)),
            ("b/a", spaces.Box(5, 9, (2,))),
            ("a", spaces.Box(-1, 1, (2,))),
            ("3d", spaces.Dict(kind=spaces.Discrete(3, start=-1), parts=PARTS)),
            ("camera", spaces.Box(0, 255, (3, 10, 9), np.uint8)),
            ("self", spaces.Box(-3, 3, (), np.int32)),
        ]
    ),
    "scalar": spaces.Box(-1, 1, (), np.float64),
    "discrete": spaces.Discrete(3, start=-1, dtype=np.int32),
    "tuple": PARTS,
}
ACTIONS = {
    "box": spaces.Box(np.float32([[0, -100]]), np.float32([[1, 300]])),
    "discrete": spaces.Discrete(3, start=-1),
    "multi_discrete": spaces.MultiDiscrete([[2, 3]], np.int32, start=[[1, -1]]),
    "binary": spaces.MultiBinary(2),
}
OPTIONS = {
    "app": list(ONLINE),
    "observation": list(OBSERVATIONS)[:3],  # the dict holds the other kinds
    "action": list(ACTIONS),
    "precision": ["float32", "float16", "int8"],
}


def is_allowed(case):
    kind = {"box": "continuous", "discrete": "discrete"}.get(case["action"])
    is_refused = case["app"] == "imagined_dqn" and case["observation"] == "dict"
    return AGENTS[case["app"]].settings.acts_in in ("any", kind) and not is_refused


def exported(case, folder):
    """Exports an agent, and returns where, some raw observations, and its actions for them."""
    entry, space = AGENTS[case["app"]], OBSERVATIONS[case["observation"]]
    env = Spaces(space, ACTIONS[case["action"]])
    env = Together({"a": env}) if entry.settings.is_team else env
    agent = tiny(env, entry.agent_class(), normalize_obs=case["precision"] != "int8")
    ((name, player),) = players(agent).items()
    space.seed(0)
    observations = [space.sample() for _ in range(20)]
    for each in observations:
        player.encoder.learn_from(player.layout.split_one_or_batch(each)[0])
    if hasattr(player, "distribution"):  # it starts with outputs too near 0 to tell from lost ones
        last = player.actor.layers[-1].kernel
        last.assign(50 * last)
    formats = "saved_model,tflite" + ",onnx" * (case["precision"] == "float32")
    tfrl.export(agent, folder, formats, case["precision"], env=env, episodes=20)
    action = ExportedPolicy(folder / name / FILES["tflite", case["precision"]]).act(
        player.layout.zeros(1)
    )[0]
    assert ACTIONS[case["action"]].contains(action)
    return str(folder / name), observations, [player.act(each) for each in observations]


def check(cases, folder):
    made = [exported(case, folder / str(number)) for number, case in enumerate(cases)]
    (folder / "asked.json").write_text(
        json.dumps([x[:2] for x in made], default=lambda x: x.tolist())
    )
    done = run([sys.executable, ROOT / "tests" / "without_tfrl.py", "asked.json"], folder)
    for case, (*_, expected), by_file in zip(cases, made, json.loads(done.stdout), strict=True):
        assert len(by_file) == (3 if case["precision"] == "float32" else 2)
        for name, actions in by_file.items():
            assert np.shape(actions) == np.shape(expected)
            error = np.abs(np.subtract(actions, expected))
            error = error / [1, 400] if case["action"] == "box" else error > 0
            if "16" in name or "8" in name:
                assert error.mean() <= (0.01 if case["action"] == "box" else 0.15), (case, name)
            else:
                assert error.max() <= 1e-4, (case, name)


@pytest.mark.parametrize("apps", [["ppo"], slow(ONLINE)])
def test_in_pairs(apps, tmp_path):
    cases = pairs_then_all({**OPTIONS, "app": apps}, is_allowed)
    check([case.values[0] for case in cases if not case.marks], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("app", ONLINE)
def test_in_full(app, tmp_path):
    options = {**OPTIONS, "app": [app], "observation": OBSERVATIONS}
    cases = (dict(zip(options, x, strict=True)) for x in itertools.product(*options.values()))
    check(list(filter(is_allowed, cases)), tmp_path)
