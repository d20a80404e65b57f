"""Less usual spaces, from training through to the export."""

import json

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tfrl
from tests.support import slow_for, tiny, train
from tests.toys import UNIT, Spaces
from tfrl.algorithms.continuous.noise import Noise
from tfrl.algorithms.continuous.settings import DDPGSettings
from tfrl.deploy.exported import ExportedPolicy
from tfrl.policies.encoder import Encoder
from tfrl.policies.normalizer import Normalizer
from tfrl.spaces import array_ops
from tfrl.spaces.observations import ObservationLayout
from tfrl.spaces.serial import space_from_json, space_to_json

UNEVEN = spaces.Box(np.float32([0, -100]), np.float32([1, 300]))
OBSERVATIONS = {
    "scalar": spaces.Box(-1, 1, (), np.float64),
    "discrete": spaces.Discrete(3, start=-1, dtype=np.int32),
    "tuple": spaces.Tuple(
        [spaces.MultiDiscrete([[2, 3], [4, 2]], np.int32), spaces.MultiBinary(3)]
    ),
    "dict": spaces.Dict(
        [
            ("Zoom Level", spaces.Box(0, 1, (2,), bool)),
            ("a/b", spaces.Box(-np.inf, np.inf, (2, 2))),
            ("3d", spaces.Dict(x=spaces.Box(-3, 3, (1,), np.int32))),
            ("camera", spaces.Box(0, 255, (3, 10, 9), np.uint8)),
        ]
    ),
    "odd": spaces.Dict(
        {
            "温度": spaces.Box(-1, 1, (1,), np.float16),
            "湿度": spaces.Box(0, 9, (1,), np.uint16),
            "empty": spaces.Box(0, 1, (0,)),
            "none": spaces.Tuple([]),
            "one": spaces.Discrete(1),
            "narrow": spaces.Discrete(127, start=1, dtype=np.int8),
            "stack": spaces.Box(0, 255, (2, 8, 8, 3), np.uint8),
        }
    ),
    "image": spaces.Box(0, 255, (64, 64, 1), np.uint8),
}


@pytest.mark.parametrize("name", slow_for(OBSERVATIONS, "scalar", "discrete", "image"))
def test_training_and_loading(name, tmp_path):
    env = Spaces(OBSERVATIONS[name], spaces.Box(-2, 3, (2, 2), np.float64))
    agent = tiny(env, normalize_obs=True)
    train(agent, env, 30, tmp_path)
    observation = env.observation_space.sample()
    loaded = tfrl.load(tmp_path)
    loaded.task.check_fits(agent.task)
    action = loaded.act(observation)
    assert env.action_space.contains(action)
    np.testing.assert_array_equal(action, agent.act(observation))
    if name == "odd":
        tfrl.export(agent, tmp_path / "export", "tflite")


@pytest.mark.parametrize("space", [*OBSERVATIONS.values(), UNEVEN])
def test_a_space_survives_strict_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False))) == space


@pytest.mark.parametrize("ops", [array_ops, tf])
def test_features(ops):
    image = np.arange(2 * 8 * 9, dtype=np.uint8).reshape(2, 8, 9)
    parts = {
        "z": (spaces.Box(-9, 9, (1, 2)), [[7, 8]]),
        "image": (spaces.Box(0, 255, image.shape, np.uint8), image),
        "kinds": (spaces.MultiDiscrete([2, 3], start=[0, -1]), [1, -1]),
        "a": (spaces.Box(0, 1, (), bool), True),
    }
    layout = ObservationLayout(spaces.Dict([(key, part[0]) for key, part in parts.items()]))
    obs, _ = layout.split_one_or_batch({key: part[1] for key, part in reversed(parts.items())})
    pixels, vector = Encoder(layout, DDPGSettings())(ops, obs)
    np.testing.assert_allclose(pixels[0], np.moveaxis(image, 0, -1) / 255, rtol=1e-6)
    np.testing.assert_array_equal(vector, [[1, 7, 8, 0, 1, 1, 0, 0]])


def test_uneven_bounds_in_training_and_in_the_export(tmp_path):
    env = Spaces(UNIT, UNEVEN)
    agent = tiny(env, hidden=(), noise_scale=0.1, warmup_steps=0, train_every=10_000)
    agent.actor.set_weights([np.full((1, 2), 99), np.zeros(2)])
    observations, expected = np.float32([[-1], [0], [1]]), [[0, -100], [0.5, 100], [1, 300]]
    np.testing.assert_allclose(agent.act(observations), expected)
    tfrl.export(agent, tmp_path)
    for file in ("policy.tflite", "saved_model"):
        exported = ExportedPolicy(tmp_path / file).act({"observation": observations})
        np.testing.assert_allclose(exported, expected, atol=1e-4)
    agent.actor.set_weights([np.zeros((1, 2)), np.zeros(2)])
    train(agent, env, 3000)
    assert np.std(env.actions, axis=0) == pytest.approx([0.05, 20], rel=0.05)


def test_ou_noise_remembers_until_its_episode_ends():
    noise, generator, zeros = Noise("ou", 0.1), np.random.default_rng(0), np.zeros((20_000, 1))
    *_, before, after = (noise.added_to(zeros, generator)[:, 0] for _ in range(40))
    assert after.std() == pytest.approx(0.1 / np.sqrt(1 - 0.85**2), rel=0.03)
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(0.85, abs=0.01)
    noise.reset(range(10_000))
    halves = noise.added_to(zeros, generator).reshape(2, -1)
    assert halves.std(axis=1) == pytest.approx([0.1, after.std()], rel=0.04)


def test_the_normalizer_equals_numpy_and_keeps_small_and_constant_features():
    data = np.random.default_rng(0).normal([1e3, 0, 5], [50, 1e-3, 0], (200, 3)).astype(np.float32)
    normalizer = Normalizer(3)
    for rows in np.split(data, [1, 2, 9, 10]):
        normalizer.update(rows)
    exact = data.astype(float)
    np.testing.assert_allclose(normalizer.mean, exact.mean(axis=0))
    np.testing.assert_allclose(normalizer.variance, exact.var(axis=0))
    normalizer.publish()
    for ops in (array_ops, tf):
        assert np.std(normalizer(ops, data), axis=0) == pytest.approx([1, 1, 0], abs=1e-4)
        np.testing.assert_array_equal(normalizer(ops, data[:1] + 1e4), [[5, 5, 5]])


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Spaces(spaces.Dict(log=spaces.Text(3))), r"\['log'\] is Text.*not supported.*--wrapper"),
        (Spaces(spaces.Tuple([UNIT, spaces.Sequence(UNIT)])), r"\[1\] is Sequence.*--wrapper"),
        (Spaces(spaces.OneOf([UNIT, UNEVEN])), "OneOf observations.*--wrapper"),
        (Spaces(spaces.Dict({7: UNIT})), "the key 7, which is not text.*--wrapper"),
        (Spaces(spaces.Dict()), "holds no numbers.*--wrapper"),
        (Spaces(spaces.Dict(id=spaces.Discrete(10**9))), r"\['id'\].*One-hot.*--wrapper"),
        (Spaces(UNIT, spaces.Dict(arm=UNIT)), "'arm'.*use ppo"),
        (Spaces(UNIT, spaces.Box(0, 1, (0,))), "holds no numbers"),
        (Spaces(UNIT, spaces.Box(0, np.inf, (1,))), "unbounded"),
        (Spaces(UNIT, spaces.Box(0, 3, (1,), np.int64)), "needs continuous actions"),
        ("Pendulum-v1", "tfrl.make_env"),
    ],
)
def test_unsupported_spaces(env, message):
    with pytest.raises(tfrl.UsageError, match=message):
        tiny(env)


def test_an_observation_of_the_wrong_shape():
    with pytest.raises(tfrl.UsageError, match=r"shape \(3,\), and the space declares \(2,\)"):
        tiny().act([1, 2, 3])


def test_actions_stay_inside_a_float64_box():
    agent = tiny(env := Spaces(UNIT, spaces.Box(-0.1, 0.1, (1,), np.float64)), hidden=())
    agent.actor.set_weights([np.full((1, 1), 99), np.zeros(1)])
    assert all(map(env.action_space.contains, agent.act([[-1], [1]])))


def test_input_names():
    keys = ["2d", "arm/angle", "in", "jointPos"]
    layout = ObservationLayout(spaces.Dict(dict.fromkeys(keys, UNIT)))
    names = ["observation_2d", "arm_angle", "observation_in", "jointPos"]
    assert [leaf.name for leaf in layout.leaves] == names
    layout = ObservationLayout(spaces.Dict(dict.fromkeys(["X", "x", "x_1", "θ", "ω"], UNIT)))
    names = ["X_0", "x_1_1", "x_1_2", "observation_3", "observation_4"]
    assert [leaf.name for leaf in layout.leaves] == names


def test_acting_on_all_that_reset_returns():
    with pytest.raises(tfrl.UsageError, match="Give the first alone"):
        tiny().act((np.zeros(2), {}))
