import json
import shutil

import gymnasium as gym
import keras
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import tfrl
from tests.support import tiny, train


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    env, folder = tfrl.make_env("Match-v0", frame_stack=2), tmp_path_factory.mktemp("a $b 'c'")
    agent = tiny(env, hidden=(256, 256), normalize_obs=True, warmup_steps=99)
    train(agent, env, 30)
    (folder / "notes.txt").write_text("mine")
    tfrl.export(agent, folder)
    return agent, folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_policy_json_says_how_to_call_the_policy(exported):
    described = json.loads((exported[1] / "policy.json").read_text())
    assert described["inputs"] == {
        "observation": {"shape": [None, 4], "dtype": "float32", "path": []}
    }
    assert described["outputs"] == {"action": {"shape": [None, 1], "dtype": "float32"}}
    assert (described["wrappers"][0]["name"], described["wrappers"][0]["frames"]) == (
        "frame_stack",
        2,
    )
    for facts in described["files"].values():
        assert facts["compared_on"] == {"observations": 30, "source": "training"}
        assert facts["difference"] < 1e-6


def test_the_tflite_file_holds_the_actor_alone_as_constants(exported):
    path = exported[1] / "policy.tflite"
    actor_bytes = 4 * (5 * 256 + 257 * 256 + 257)
    assert 0.99 * actor_bytes < path.stat().st_size < 1.03 * actor_bytes
    operations = {each["op_name"] for each in Interpreter(str(path))._get_ops_details()}
    assert "FULLY_CONNECTED" in operations
    assert not operations & {"VAR_HANDLE", "READ_VARIABLE"}


@pytest.mark.parametrize(("fault", "difference"), [(0.5, "0.25"), (float("nan"), "nan")])
def test_an_export_that_differs_is_not_kept(exported, fault, difference, monkeypatch):
    agent, folder = exported
    before, serve = contents(folder), agent.policy.serve
    monkeypatch.setattr(agent.policy, "serve", lambda obs: serve(obs) + fault)
    with pytest.raises(tfrl.ExportError, match=f"differs from the agent by {difference}"):
        tfrl.export(agent, folder)
    assert contents(folder) == before


def test_exporting_one_format_leaves_the_rest(exported):
    agent, folder = exported
    assert set(tfrl.export(agent, folder, " Saved_Model ")["files"]) == {
        "saved_model",
        "policy.tflite",
    }
    names = {"notes.txt", "policy.json", "policy.tflite", "saved_model"}
    assert {path.name for path in folder.iterdir()} == names


def test_a_layer_that_cannot_be_converted_is_an_error(tmp_path):
    def actor(features, size):
        odd = keras.layers.Lambda(lambda x: tf.math.bessel_i0e(x), output_shape=features)
        return keras.Sequential([odd, keras.layers.Dense(size, "tanh")])

    with pytest.raises(tfrl.ExportError, match="cannot be converted"):
        tfrl.export(tiny(gym.make("Match-v0"), actor=actor, compile="graph"), tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_file_of_another_policy_is_no_longer_listed(exported, tmp_path):
    shutil.copytree(exported[1], tmp_path, dirs_exist_ok=True)
    other = tiny(tfrl.make_env("Match-v0", frame_stack=2))
    with pytest.warns(UserWarning, match="saved_model holds another policy"):
        assert list(tfrl.export(other, tmp_path, "tflite")["files"]) == ["policy.tflite"]
    assert (tmp_path / "saved_model").exists()
