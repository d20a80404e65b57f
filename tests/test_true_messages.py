"""A run says what it does to an agent or a file, and what it says is true."""

import gc
import json
import shutil
import warnings
import weakref

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrl
from tests.support import TINY_FLAGS, slow, tiny, train, weights
from tests.toys import Faulty, Match, Spaces
from tfrl.base.errors import TfrlWarning
from tfrl.base.run_directory import locked
from tfrl.cli.main import main
from tfrl.core.parts import parts_of

QUICK = {"compile": "eager", "updates_per_call": 1}


def test_resume_says_when_it_replaces_a_live_agents_weights(tmp_path):
    train(agent := tiny(Match(), **QUICK), Match(), 30, tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error", TfrlWarning)
        train(agent, Match(), 40, tmp_path, resume=True)
    train(agent, Match(), 20)
    with pytest.warns(TfrlWarning, match="trained for 60 steps.* checkpoint at step 40"):
        train(agent, Match(), 40, tmp_path, resume=True)


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    flags = ["--env=CartPole-v1", "--steps=9", "--eval_episodes=0", "--noexport", *TINY_FLAGS]
    main("dqn", [*flags, f"--run_dir={folder}"])
    return folder


@pytest.mark.parametrize(
    "edit",
    [
        {"gamma": 0.5},
        {"replay_capacity": 64},
        {"num_envs": 2},
        {"max_episode_steps": 7},
        {"gama": 1},
    ],
)
def test_an_edited_config_is_refused_by_name(stopped, edit, tmp_path, capsys):
    path = shutil.copytree(stopped, tmp_path / "run") / "config.json"
    config = json.loads(path.read_text())
    path.write_text(json.dumps(config | {"settings": config["settings"] | edit}))
    with pytest.raises(SystemExit):
        main("dqn", [f"--run_dir={path.parent}", "--resume", "--steps=12"])
    assert f" {next(iter(edit))}" in capsys.readouterr().err.splitlines()[-1]


def test_the_export_app_does_not_write_into_a_run_that_is_held(stopped, capsys):
    with locked(stopped), pytest.raises(SystemExit):
        main("export", [f"--run_dir={stopped}"])
    assert "Another process is running" in capsys.readouterr().err
    assert not (stopped / "export").exists()


def test_a_run_that_fails_at_its_first_step_leaves_nothing_of_its_own(tmp_path):
    (tmp_path / "notes.txt").touch()
    for folder in (tmp_path, tmp_path / "new" / "run"):
        with pytest.raises(OSError, match="cable"):
            train(tiny(), Faulty("raise", 1), 9, folder)
        assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_an_error_does_not_vouch_for_a_checkpoint_that_is_gone(tmp_path):
    def remove(episode):
        if episode.step == 15:
            shutil.rmtree(tmp_path / "checkpoints")
            (tmp_path / "checkpoints").touch()

    with pytest.raises(tfrl.StorageError) as caught:
        train(tiny(Spaces()), Spaces(), 20, tmp_path, checkpoint_every=10, callbacks=remove)
    assert "is whole" not in str(caught.value)


def test_an_agents_own_error_is_not_blamed_on_the_environment(tmp_path):
    agent = tiny(Match(), warmup_steps=5)
    agent.behave = lambda outputs: 1 / 0
    with pytest.raises(ZeroDivisionError):
        train(agent, Match(), 9, tmp_path)
    with pytest.warns(TfrlWarning, match="an error ended the run in the middle of a step"):
        train(tiny(Match(), warmup_steps=5), Match(), 9, tmp_path, resume=True)


@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_the_environment_that_gave_a_nan_is_named(fault):
    envs = [Faulty(), Faulty(), Faulty(fault, 2)]
    with pytest.raises(tfrl.TrainingError, match=f"At step 6, environment 2's {fault} is not"):
        train(tiny(envs), envs, 9)


@pytest.mark.parametrize(
    "scaled",
    [
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1)),
        lambda: keras.optimizers.SGD(0.1, loss_scale_factor=64),
    ],
)
def test_an_optimizer_that_scales_its_loss_takes_the_same_steps(scaled):
    def trained(optimizer):
        agent = tiny(Match(True), tfrl.DQN, optimizer=optimizer, max_grad_norm=0.5)
        train(agent, Match(True), 30)
        return weights(agent.q_network)

    np.testing.assert_allclose(trained(scaled), trained(lambda: keras.optimizers.SGD(0.1)), 1e-5)


@pytest.mark.parametrize("kind", [slow(tfrl.Rainbow), tfrl.PPO])
def test_a_learning_call_holds_no_int32_variable_and_a_deleted_agent_is_freed(kind):
    """A GPU keeps int32 variables on the host, where XLA cannot reach them."""
    env = Spaces(gym.spaces.Discrete(3, dtype=np.int32), gym.spaces.Discrete(2))
    train(agent := tiny(env, kind), env, 30)
    variables = parts_of(agent).learner.concrete.variables
    assert len(variables) > 10
    assert tf.int32 not in {variable.dtype for variable in variables}
    held = [weakref.ref(each) for each in (agent, parts_of(agent).experience, *variables)]
    del agent, variables
    gc.collect()
    assert [each() for each in held if each() is not None] == []
