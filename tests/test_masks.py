"""Action masks. `Legal` raises at an illegal action, so a run that ends has taken none."""

import json

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

import tfrl
from tests.support import ONLINE, slow_for, tiny, train
from tests.toy_tasks import Legal
from tfrl.algorithms.catalog import AGENTS
from tfrl.base.errors import TfrlWarning, TrainingError, UsageError
from tfrl.cli.main import main
from tfrl.core.parts import parts_of
from tfrl.deploy.exported import ExportedPolicy
from tfrl.spaces.masks import MaskLayout

MASKED = [app for app, x in ONLINE.items() if "action_mask" not in x.settings.refuses]
MASKED = [app for app in MASKED if app not in ("ddpg", "td3") and "multi" not in app]
CLOCK, SOME = np.float32([1]), [0, 1, 0, 1, 0]


def masked(kind=tfrl.DQN, env=None, **settings):
    return tiny(env or Legal(), kind, action_mask=True, **settings)


@pytest.mark.parametrize("app", slow_for(MASKED, "meta_rainbow"))
def test_no_illegal_action_at_any_time(app):
    expert = {"expert": lambda obs: 2 + obs["action_mask"].argmax()} if app == "dagger" else {}
    source = "observation" if expert else ("info", "method")[len(app) % 2]
    agent = masked(AGENTS[app].agent_class(), Legal(source), **expert)
    train(agent, Legal(source), 80, eval_env=Legal(source), eval_episodes=3)
    assert int(agent.updates) > 1
    assert np.isfinite(list(agent.latest.values())).all()
    obs = {"clock": CLOCK, "action_mask": SOME} if expert else CLOCK
    given = {} if expert else {"action_mask": SOME}
    chances = agent.probabilities(obs, **given)
    assert (chances[[0, 2, 4]] == 0).all()
    assert chances.sum() == pytest.approx(1)
    assert {int(agent.act(obs, False, **given)) for _ in range(30)} <= {3, 5}


@pytest.mark.parametrize("source", ["observation", "info", "method"])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_in_a_vector_environment(source, mode):
    made = gym.vector.SyncVectorEnv([lambda: Legal(source)] * 3, autoreset_mode=mode)
    envs = gym.vector.VectorWrapper(made)
    agent = masked(env=envs, warmup_steps=100)
    train(agent, envs, 60)
    batch = parts_of(agent).experience.store.sample(200)
    assert batch.obs["$mask"].numpy()[np.arange(200), batch.action].all()
    legal_next = batch.next_obs["$mask"].numpy().sum(1)
    assert legal_next.tolist() == np.where(batch.terminated, 5, 2).tolist()


@pytest.mark.parametrize("double", [False, True])
def test_a_target_takes_the_best_of_the_next_mask(double):
    agent = masked(hidden=(), double=double, compile="eager")
    for network in (agent.q_network, agent.target_network):
        network.set_weights([np.zeros((1, 5)), np.float32([1, 2, 3, 4, 5])])
    extras = {"action_mask": [[True] * 5], "next_action_mask": [[True, True, False, False, False]]}
    one = tf.ones(1)
    batch = tfrl.Batch(one[None], [0], one, one[None], [False], one / 2, one, None, None, extras)
    assert agent.target(batch).numpy().tolist() == [1 + 2 / 2]


def test_the_entropy_is_that_of_the_legal_actions():
    agent = masked(tfrl.PPO, learning_rate=1e-9)
    train(agent, Legal(), 20)
    assert agent.latest["entropy"] == pytest.approx(np.log(2), abs=1e-3)


def test_it_learns_the_best_legal_action():
    settings = {"hidden": (32,), "batch_size": 32, "learning_rate": 3e-3, "epsilon_steps": 500}
    agent = masked(**settings, compile="xla", replay_capacity=1000)
    train(agent, Legal(), 1000)
    # The better of two of five pays 3/4 on average, at each of the three steps that follow.
    values = agent.q_values(np.float32([0]), action_mask=[1, 1, 0, 0, 0])
    assert values == pytest.approx([2.2, 2.45, -np.inf, -np.inf, -np.inf], abs=0.35)


@pytest.mark.parametrize("source", ["observation", "info"])
def test_every_export_obeys(source, tmp_path, capsys):
    flags = ["--env=tests.toy_tasks:Legal-v0", f'--env_kwargs={{"source": "{source}"}}']
    more = ["--action_mask", "--steps=40", "--hidden=8", "--rollout_steps=20", "--frame_stack=2"]
    main("ppo", [*flags, *more, "--compile=graph", "--noexport", f"--run_dir={tmp_path}"])
    tfrl.export(tfrl.load(tmp_path), tmp_path / "export", "saved_model,tflite,onnx", "int8")
    inputs = json.loads((tmp_path / "export/policy.json").read_text())["inputs"]
    assert inputs["action_mask"]["shape"] == [None, 10 if source == "observation" else 5]
    for name in ("saved_model", "policy.onnx", "policy.int8.tflite"):
        main("evaluate", [f"--policy={tmp_path / 'export' / name}", flags[0], "--episodes=20"])
        assert json.loads(capsys.readouterr().out.splitlines()[-1])["mean_length"] == 4
    if source == "info":
        feed = {"observation": np.zeros((5, 2), "f"), "action_mask": np.eye(5, dtype="f")}
        assert ExportedPolicy(tmp_path / "export" / name).act(feed).tolist() == [2, 3, 4, 5, 6]


def test_in_a_loop_of_ones_own():
    env = Legal()
    agent, (obs, info) = masked(env=tfrl.Task(env.observation_space, env.action_space)), env.reset()
    with pytest.raises(UsageError, match="needs an info"):
        agent.explore(obs)
    for _ in range(40):
        obs, reward, terminated, truncated, info = env.step(agent.explore(obs, info))
        agent.observe(obs, reward, terminated, truncated, info)
        obs, info = env.reset() if terminated else (obs, info)
    assert int(agent.updates) == 20


def test_a_state_with_no_action_is_an_error_that_names_the_step():
    with pytest.raises(TrainingError, match=r"At step 3, .* allows no action"):
        train(masked(), Legal(dead_end=3), 10)


@pytest.mark.parametrize("source", ["observation", "info", "method"])
def test_a_mask_that_is_not_obeyed_is_warned_of(source):
    env = Legal(source)
    env.step = lambda action: Legal.step(env, 2 + env.mask.argmax())
    with pytest.warns(TfrlWarning, match="offers an action mask"):
        train(tiny(env, tfrl.DQN), env, 5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: masked().act(CLOCK), "so give one"),
        (lambda: masked().act(CLOCK, action_mask=[1, 0]), "has 5 entries"),
        (lambda: masked().act(CLOCK, action_mask=[0] * 5), "allows no action"),
        (lambda: masked().act(CLOCK, action_mask=[0, 0.5, 1, 1, 1]), "1 for legal"),
        (lambda: tiny(Legal(), tfrl.DQN).act(CLOCK, action_mask=SOME), "without action_mask"),
        (lambda: train(masked(), Legal("none"), 5), "gave none"),
        (lambda: tiny(action_mask=True), "is continuous"),
        (lambda: masked(tfrl.ImaginedDQN), "an imagined state has no mask"),
        (lambda: train(masked(tfrl.DAgger, expert=lambda obs: 2), Legal(), 40), "the expert chose"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises((UsageError, TrainingError), match=cause):
        call()


@pytest.mark.parametrize(
    ("space", "given"),
    [
        (spaces.MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([1, 0, 1]))),
        (spaces.MultiDiscrete([2, 3]), [[0, 1], [1, 0, 1]]),
        (spaces.MultiDiscrete([2, 3]), [False, True, True, False, True]),
        (
            spaces.Dict(b=spaces.Discrete(3), c=spaces.Box(0, 1), a=spaces.MultiBinary(1)),
            {"b": [1, 0, 1], "a": [0, 1]},
        ),
        (
            spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1), spaces.Discrete(3)]),
            ([0, 1], None, [1, 0, 1]),
        ),
    ],
)
def test_the_forms_of_a_mask(space, given):
    assert MaskLayout(spaces.Discrete(2), space).read(given).tolist() == [0, 1, 1, 0, 1]
