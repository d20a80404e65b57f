"""Files of every released format still open. Add a folder for a new format, and change none.

Those in formats/1 were written by:

    python -m apps.APP --env=ENV --run_dir=APP --steps=50 --hidden=3 --batch_size=4 \\
        --warmup_steps=20 --train_every=10 --replay_capacity=32 --sampler=prioritized \\
        --normalize_obs --eval_episodes=1

with Pendulum-v1, or CartPole-v1 for replay_ac. The buffer holds one truncated episode with the
observations 0 to 3, the rewards 1, 10 and 100, and the priorities 1, 2 and 4.
"""

import json
import shutil
import zipfile

import numpy as np
import pytest

import tfrl
from tests.support import ROOT, rows
from tfrl.cli.main import main

FIRST = ROOT / "tests" / "formats" / "1"


def act_by_hand(checkpoint, observation):
    """Reads the file as docs/formats.md describes it."""
    with zipfile.ZipFile(checkpoint) as archive:

        def read(node):
            if "$array" not in node:
                return node
            return np.frombuffer(archive.read(node["$array"]), node["dtype"]).reshape(node["shape"])

        agent = json.loads(archive.read("state.json"), object_hook=read)["agent"]
    moments, (first, first_bias, last, last_bias) = agent["encoder"]["normalizer"], agent["actor"]
    scaled = (observation - moments["mean"]) / np.sqrt(moments["squares"] / moments["count"])
    return np.maximum(np.clip(scaled, -5, 5) @ first + first_bias, 0) @ last + last_bias


@pytest.mark.parametrize("app", ["ddpg", "td3", "sac", "replay_ac"])
def test_a_stored_run_acts_and_resumes(app, tmp_path):
    folder = shutil.copytree(FIRST / app, tmp_path / app)
    agent = tfrl.load(folder)
    observations = agent.sample.observations()["observation"]
    outputs = act_by_hand(folder / "checkpoints" / "step-000000000050.zip", observations)
    expected = outputs.argmax(1) if app == "replay_ac" else 2 * np.tanh(outputs[:, :1])
    np.testing.assert_allclose(agent.act(observations), expected, atol=1e-5)
    main(app, [f"--run_dir={folder}", "--resume", "--steps=60", "--noexport"])
    assert int(tfrl.load(folder).updates) == 40
    assert [row["step"] for row in rows(folder / "eval.csv")] == ["50", "60"]


def test_a_stored_export_plays(capsys):
    main("evaluate", [f"--policy={FIRST / 'ddpg' / 'export' / 'policy.tflite'}", "--episodes=1"])
    logged = float(rows(FIRST / "ddpg" / "eval.csv")[0]["mean_return"])
    assert json.loads(capsys.readouterr().out)["mean_return"] == pytest.approx(logged, rel=1e-3)


def test_a_stored_buffer_draws():
    batch = tfrl.ReplayBuffer.load(FIRST / "buffer.zip").sample(100)
    columns = np.transpose([batch.obs, batch.reward, batch.discount, batch.weight]).tolist()
    assert set(map(tuple, columns)) == {(0, 31, 0.125, 1), (1, 60, 0.25, 0.5), (2, 100, 0.5, 0.25)}
