"""Agents with memory."""

import json

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tfrl
from tests.support import differences, flat_state, slow, tiny, train
from tests.toy_tasks import Recall, Workshop
from tfrl.algorithms.catalog import AGENTS
from tfrl.base.errors import UsageError
from tfrl.core.parts import parts_of
from tfrl.deploy.exported import ExportedPolicy

OBS = np.float32([1, 0])


def remembering(kind=tfrl.PPO, env=None, **settings):
    small = {"recurrent": "lstm", "recurrent_size": 8, "sequence_length": 4}
    return tiny(env or Recall(), kind, **small | settings)


def recall_for(app):
    return Recall(discrete=AGENTS[app].settings.acts_in != "continuous")


def whole_state(agent):
    return flat_state({"agent": agent, "experience": parts_of(agent).experience})


@pytest.mark.parametrize(
    ("app", "kind"),
    [
        ("ppo", "lstm"),
        ("dqn", "gru"),
        slow("td3", "gru"),
        *(
            slow(app, "lstm")
            for app in [
                "a2c",
                "pqn",
                "qr_dqn",
                "rainbow",
                "meta_rainbow",
                "replay_ac",
                "ddpg",
                "sac",
            ]
        ),
    ],
)
def test_it_learns_what_only_a_memory_can(app, kind):
    settings = {"recurrent": kind, "recurrent_size": 16, "hidden": (32,), "batch_size": 64}
    settings |= {"learning_rate": 3e-3, "compile": "xla", "warmup_steps": 200, "tau": 0.1}
    settings |= {"replay_capacity": 2000, "rollout_steps": 30 if app == "a2c" else 120}
    settings |= {"v_min": -1.0, "v_max": 2.0, "entropy_bonus": 0.01}
    settings = {k: v for k, v in settings.items() if k in AGENTS[app].settings.names()}
    agent = remembering(AGENTS[app].agent_class(), recall_for(app), **settings)
    train(agent, recall_for(app), 1200 if AGENTS[app].settings.has_replay() else 6000)
    assert tfrl.evaluate(agent, recall_for(app), 40).mean_return > 0.9


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_numpy_acts_as_keras_does(kind):
    quick, eager = (remembering(recurrent=kind, compile=mode) for mode in ("graph", "eager"))
    assert quick.policy.acts_on_host
    states = [quick.initial_state(3)] * 2
    for obs in np.random.default_rng(0).uniform(-1, 1, (5, 3, 2)):
        states = [
            x.act(obs, state=state)[1] for x, state in zip((quick, eager), states, strict=True)
        ]
        np.testing.assert_allclose(*states, atol=1e-6)
    assert states[0].shape == (3, {"lstm": 16, "gru": 8}[kind] + 2)
    assert np.abs(states[0]).min(0)[:8].all()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_before_an_update_the_sequences_give_the_policy_that_acted(mode):
    lengths = [lambda n=n: Recall(length=n) for n in (2, 5, 9)]
    envs = gym.vector.VectorWrapper(gym.vector.SyncVectorEnv(lengths, autoreset_mode=mode))
    agent, gaps = remembering(env=envs, compile="eager", rollout_steps=18), []
    agent.actor.head.set_weights([30 * each for each in agent.actor.head.get_weights()])

    def compare(batch):
        acted = agent.policy.outputs({name: each.numpy() for name, each in batch.obs.items()})
        gaps.append(np.abs(agent.outputs(agent.actor, batch) - acted)[batch.weight > 0].max())
        is_first = batch.obs["observation"][:, 1] == 0
        assert (np.abs(batch.obs["$state"]).sum(1) == 0).tolist() == is_first.numpy().tolist()

    agent.update = lambda batch: agent.minibatches(batch, compare, epochs=1, size=8)
    train(agent, envs, 110)
    assert len(gaps) > 10
    assert max(gaps) < 1e-5


@pytest.mark.parametrize("burn_in", [0, 3])
def test_a_replayed_sequence_gives_what_acting_gave(burn_in):
    """With a buffer that has wrapped around, time limits, and targets of three steps."""
    envs = [gym.wrappers.TimeLimit(Recall(length=n), 7) for n in (3, 9)]
    settings = {"burn_in": burn_in, "n_step": 3, "replay_capacity": 50, "batch_size": 400}
    agent = remembering(tfrl.DQN, envs, **settings, warmup_steps=999, compile="eager")
    train(agent, envs, 90)
    parts_of(agent).experience.store.flush()
    batching = parts_of(agent).learner.batching
    (raw,) = batching.sample()
    batch = batching.with_features(raw)
    for when in ("obs", "next_obs"):
        seen = {name: getattr(raw, when)[name].numpy() for name in ("observation", "$state")}
        ours = agent.q_network(getattr(batch, when))
        np.testing.assert_allclose(ours, agent.policy.outputs(seen), atol=1e-5)
    assert 0.3 < np.mean(batch.mask) < 0.95
    assert (batch.weight.numpy() > 0).tolist() == batch.mask.numpy().tolist()
    assert np.mean(batch.weight) == pytest.approx(1)


def test_a_sequences_priority_leaves_its_padding_out():
    batching = parts_of(remembering(tfrl.DQN)).learner.batching
    mask = tf.constant([True, True, True, False, True, False])  # three steps of two sequences
    batch = tfrl.Batch(*[None] * 7, tf.range(2), mask, {})
    errors = batching.errors(batch, tf.constant([1.0, 4, 2, 99, 6, 99]))
    assert errors.numpy() == pytest.approx([0.9 * 6 + 0.1 * 3, 4])


def goals(**flags):
    return tfrl.make_env("Goals-v0", {"discrete": False}, **flags)


def team():
    return tfrl.make_env("tests.toy_team", {"discrete": True, "one_seed": False})


@pytest.mark.parametrize(
    ("kind", "make", "settings"),
    [
        (tfrl.PPO, Workshop, {"action_mask": True}),
        slow(tfrl.A2C, Recall, {"shared_trunk": True, "recurrent": "gru"}),
        (tfrl.Rainbow, lambda: [Recall(), Recall(length=5)], {"overlap": True}),
        slow(tfrl.MultiPPO, team, {"central_critic": True, "shared_weights": True}),
        slow(tfrl.DDPG, lambda: goals(frame_stack=2), {"hindsight": "future", "noise": "ou"}),
        slow(tfrl.PQN, Recall, {"mixed_precision": True}),
        slow(tfrl.SAC, Recall, {"sampler": "buckets", "n_step": 3, "compile": "xla"}),
        slow(tfrl.MetaRainbow, Recall, {}),
        slow(tfrl.MultiDQN, team, {"shared_weights": True}),
    ],
)
def test_it_resumes_exactly_in_the_middle_of_an_episode(kind, make, settings, tmp_path):
    def session(**options):
        agent = remembering(kind, make(), **settings)
        train(agent, make(), 90, tmp_path, resume=True, checkpoint_every=50, **options)
        return whole_state(agent)

    whole = session(eval_episodes=2, eval_every=25, eval_env=make())
    max((tmp_path / "checkpoints").glob("step-*")).unlink()
    assert differences(whole, session()) == []


def test_with_its_state_fed_back_each_export_acts_as_the_agent(tmp_path):
    agent = remembering(env=Workshop(), action_mask=True, normalize_obs=True)
    train(agent, Workshop(), 40)
    described = tfrl.export(agent, tmp_path, "saved_model,tflite,onnx")
    assert list(described["inputs"]) == ["observation", "action_mask", "state"]
    assert list(described["outputs"]) == ["action_force", "action_tool", "next_state"]
    for name in described["files"]:
        run, ours, theirs = ExportedPolicy(tmp_path / name).run, *[agent.initial_state(1)] * 2
        for step in range(4):
            obs, mask = np.float32([[step / 4, -0.5]]), np.roll(np.float32([[1, 1, 0, 0]]), step)
            action, ours = agent.act(obs, action_mask=mask, state=ours)
            given = run({"observation": obs, "action_mask": mask, "state": theirs})
            np.testing.assert_allclose(theirs := given["next_state"], ours, atol=1e-5)
            np.testing.assert_allclose(given["action_force"], action["force"], atol=1e-5)
            assert given["action_tool"] == action["tool"]
    assert json.loads((tmp_path / "policy.json").read_text()) == described


def test_an_observation_named_state_beside_an_image(tmp_path):
    image = spaces.Box(0, 255, (12, 12, 1), np.uint8)
    task = tfrl.Task(spaces.Dict(state=spaces.Box(-1, 1, (2,)), view=image), spaces.Discrete(2))
    agent = remembering(env=task)
    assert agent.policy.acts_on_host
    described = tfrl.export(agent, tmp_path, "tflite")
    assert list(described["inputs"]) == ["observation_state", "view", "state"]
    assert described["inputs"]["observation_state"]["path"] == ["state"]


def test_a_memory_of_ones_own(tmp_path):
    def leaky(shape, size):
        inputs, state = keras.Input(shape), keras.Input((3,))
        after = 0.5 * state + keras.layers.Dense(3, "tanh")(inputs)
        return keras.Model([inputs, state], [after, after])

    agent = tiny(Recall(), tfrl.DQN, memory=leaky, sequence_length=2)
    train(agent, Recall(), 40, tmp_path)
    assert agent.policy.acts_on_host
    loaded, start = tfrl.load(tmp_path, memory=leaky), agent.initial_state()
    assert start.shape == (3 + 2,)
    np.testing.assert_array_equal(*(x.q_values(OBS, state=start) for x in (agent, loaded)))


def test_one_loop_serves_an_agent_without_memory():
    agent = tiny(Recall(), tfrl.PPO)
    action, state = agent.act(OBS, state=agent.initial_state())
    assert (action, state.shape, state.dtype) == (agent.act(OBS), (0,), np.float32)
    assert agent.act([OBS] * 2, False, state=agent.initial_state(2))[1].shape == (2, 0)


def test_a_sampled_action_is_the_one_that_is_remembered():
    agent = remembering()
    actions, states = agent.act([OBS] * 40, False, state=agent.initial_state(40))
    assert set(actions) == {0, 1}
    assert states[:, -2:].tolist() == np.eye(2)[actions].tolist()
    assert agent.value([OBS] * 40, state=states).std() > 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: remembering().act(OBS), "initial_state"),
        (lambda: remembering().act([OBS] * 2, state=np.zeros(18)), r"shape \(2, 18\)"),
        (lambda: remembering(tfrl.XQC, Recall(False)), "independent transitions"),
        (lambda: remembering(tfrl.PiIW), "nothing is hidden"),
        (lambda: remembering(recurrent="custom"), "needs the factory memory"),
        (lambda: tiny(Recall(), tfrl.PPO, memory=lambda *_: keras.Sequential()), "next_state"),
        (lambda: remembering(tfrl.SAC).value(OBS, state=np.zeros(18)), "a memory of its own"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(UsageError, match=cause):
        call()
