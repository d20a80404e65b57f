"""Exports under any path, of any key, and on a machine with a second device."""

import json
import sys
import tempfile

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import tfrl
from tests.support import run, slow, tiny, train
from tests.toys import Spaces
from tfrl.cli.main import main
from tfrl.deploy.exported import ExportedPolicy

ROWS = np.float32([[0.3, -0.7], [0.9, 0.1]])
EVERYTHING = "[a-z] *? é温:{x}%s;#\\"


@pytest.fixture(scope="module")
def agent():
    train(agent := tiny(warmup_steps=99), gym.make("Match-v0"), 30)
    return agent


def by_hand(agent, rows):
    first, bias, last, last_bias = agent.actor.get_weights()
    return np.tanh(np.maximum(rows @ first + bias, 0) @ last + last_bias)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
@pytest.mark.parametrize(
    ("name", "precision"),
    [
        (EVERYTHING, "int8"),
        ("a b é温:;#", "float32"),
        *(slow(name, "float16") for name in ("[1]", "a\\b", "*", "not utf-8 \udcff", "gs://a")),
    ],
)
def test_any_folder_holds_an_export(agent, name, precision, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / name
    files = tfrl.export(agent, name, "saved_model,tflite,onnx", precision)["files"]
    assert {path.name for path in folder.iterdir()} == {*files, "policy.json"}
    for file in files:
        found = ExportedPolicy(folder / file).act({"observation": ROWS})
        assert found == pytest.approx(by_hand(agent, ROWS), abs=0.05 if "tflite" in file else 1e-6)
    main("evaluate", [f"--policy={folder}", "--env=Match-v0", "--episodes=1"])
    expected = tfrl.evaluate(agent, gym.make("Match-v0"), 1).mean_return
    assert json.loads(capsys.readouterr().out)["mean_return"] == pytest.approx(expected, abs=1e-4)
    env = gym.make("Match-v0")
    train(tiny(env, tfrl.DAgger, expert=str(folder)), env, 5)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no second temporary folder")
def test_brackets_in_the_working_and_temporary_folders(agent, tmp_path, monkeypatch):
    (folder := tmp_path / "[here]").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    tfrl.export(agent, "out", "saved_model")
    for path in (folder / "out", (folder / "out").relative_to(folder)):
        found = ExportedPolicy(path / "saved_model").act({"observation": ROWS})
        assert found == pytest.approx(by_hand(agent, ROWS), abs=1e-6)


def test_a_key_named_action_is_bound_as_policy_json_says(tmp_path):
    one = spaces.Box(-1, 1, (1,))
    agent = tiny(Spaces(spaces.Dict(action=one, state=one), one))
    described = tfrl.export(agent, tmp_path, "saved_model,tflite,onnx")
    assert {name: x["path"] for name, x in described["inputs"].items()} == {
        "action": ["action"],
        "state": ["state"],
    }
    outputs = {name: facts["output"] for name, facts in described["files"].items()}
    assert outputs == {"saved_model": "action", "policy.tflite": "action", "policy.onnx": "_action"}
    obs, expected = {"action": ROWS[:, :1], "state": ROWS[:, 1:]}, by_hand(agent, ROWS)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert session.run(["_action"], obs)[0] == pytest.approx(expected, abs=1e-6)
    for file in outputs:
        assert ExportedPolicy(tmp_path / file).act(obs) == pytest.approx(expected, abs=1e-6)


ON_A_SECOND_DEVICE = """
from pathlib import Path
import keras, tensorflow as tf, tfrl
from tests.support import tiny
from tfrl.deploy.exported import ExportedPolicy

cpu, half = tf.config.list_physical_devices("CPU")[0], tf.config.LogicalDeviceConfiguration()
tf.config.set_logical_device_configuration(cpu, [half, half])
devices = set()

def noting(x):
    devices.add(x.device[-5:] if tf.executing_eagerly() else "traced")
    return tf.tanh(x)

with tf.device("/CPU:1"):
    agent = tiny(actor=lambda features, size: keras.Sequential([keras.layers.Dense(size, noting)]))
    assert agent.actor.weights[0].value.device.endswith("CPU:1")
    devices.clear()
    tfrl.export(agent, "out", "saved_model")
    assert devices == {"CPU:0", "traced"}, devices
    assert ExportedPolicy(Path("out/saved_model")).run._model.variables[0].device.endswith("CPU:0")
"""


@pytest.mark.slow
def test_an_agent_on_another_device_is_checked_on_the_first_cpu(tmp_path):
    run([sys.executable, "-c", ON_A_SECOND_DEVICE], tmp_path)
