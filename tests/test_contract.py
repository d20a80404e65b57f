"""What every agent promises. An agent in the catalog that acts is held to all of it."""

import functools
import itertools
import json
import re
import shutil
import sys
import zipfile
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import tfrl
from tests.support import (
    ONLINE,
    ROOT,
    differences,
    flat_state,
    players,
    rows,
    run,
    slow,
    slow_for,
    tiny,
    train,
    weights,
)
from tfrl.algorithms.catalog import AGENTS
from tfrl.base.state import declared_keys
from tfrl.core.parts import parts_of
from tfrl.run.warm_start import warm_start

STEPS = 160
EXPERIMENTS = ("meta_rainbow", "imagined_dqn")  # which take longest to trace
every_agent = pytest.mark.parametrize("app", slow_for(ONLINE, *EXPERIMENTS))
REPLAYING = [app for app, entry in AGENTS.items() if "sampler" in entry.settings.names()]
every_replaying_learner = pytest.mark.parametrize(
    "app", slow_for([app for app in REPLAYING if not AGENTS[app].settings.is_team], *EXPERIMENTS)
)


def toy(app, env_id="Match-v0", **flags):
    kind = AGENTS[app].settings
    kwargs = {"discrete": kind.acts_in == "discrete"}
    if kind.is_team:
        kwargs |= {"one_seed": not flags, "delayed": env_id == "Delayed-v0"}
        env_id = "tests.toy_team"
    return tfrl.make_env(env_id, kwargs, **flags)


def learner(agent):
    return next(iter(players(agent).values()))


def build(app, env=None, **settings):
    """With those of the settings that this agent has."""
    settings = {k: v for k, v in settings.items() if k in AGENTS[app].settings.names()}
    if app == "dagger":
        settings["expert"] = lambda obs: obs[-2:-1]
    return tiny(env or toy(app), AGENTS[app].agent_class(), **{"normalize_obs": True, **settings})


def whole_state(agent):
    return flat_state({"agent": agent, "experience": parts_of(agent).experience})


class Twins(NamedTuple):
    """An agent that trained with evaluations, and one that resumed its run halfway, with none."""

    whole: object
    resumed: object
    folder: object
    states: list
    episodes: list
    traced_at: list


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Tracing takes seconds, so the checks share these. Only the last check changes them."""

    @functools.cache
    def of(app):
        whole, resumed = (build(app, sampler="prioritized", **STYLES["episodic"]) for _ in "ab")
        folder, traced_at, update = tmp_path_factory.mktemp(app), [], learner(whole).update
        learner(whole).update = lambda *args: traced_at.append(whole.steps) or update(*args)
        run = {"export": True, "eval_episodes": 2, "eval_every": 30, "checkpoint_every": 85}
        train(whole, toy(app), STEPS, folder / "whole", **run)
        shutil.copytree(folder / "whole", folder / "resumed")
        max((folder / "resumed" / "checkpoints").glob("step-*")).unlink()
        train(resumed, toy(app), STEPS, folder / "resumed", resume=True, checkpoint_every=0)
        episodes = [rows(folder / name / "progress.csv") for name in ("whole", "resumed")]
        states = [whole_state(whole), whole_state(resumed)]
        return Twins(whole, resumed, folder / "whole", states, episodes, traced_at)

    return of


@pytest.mark.parametrize(
    "app", slow_for(ONLINE, *EXPERIMENTS, "td3", "sac", "xqc", "td7", "rainbow", "multi_ppo")
)
def test_it_learns_from_a_reward_three_steps_away(app):
    """With one-step targets, only bootstrapping brings the reward back to the first action."""
    names = AGENTS[app].settings.names()
    settings = {"batch_size": 32, "hidden": (32, 32), "gamma": 0.9, "learning_rate": 3e-3}
    settings |= {"warmup_steps": 200, "replay_capacity": 2000, "tau": 0.1, "gae_lambda": 0.0}
    settings |= {"n_step": None if app == "meta_rainbow" else 1, "v_min": -1.0, "v_max": 1.5}
    settings |= {"model_steps": 1200, "model_freq": 10, "temperature": 0.1, "noisy_sigma": 0.5}
    settings |= {"epsilon_steps": 2000} if "double" in names else {}
    settings |= {"entropy_bonus": 0.1} if app == "replay_ac" else {}
    steps = 2000 if "target_every" in names else 4000
    if "nodes" in names:
        settings |= {"optimizer_epsilon": 1e-7, "l2_penalty": 0, "nodes": 30, "updates_per_call": 4}
        steps = 8000
    if "rollout_steps" in names:
        settings |= {"learning_rate": 1e-2, "rollout_steps": 20 if app == "a2c" else 200}
        settings, steps = settings | {"epochs": 5, "tau": 1.0}, 8000
    agent = build(app, toy(app, "Delayed-v0"), compile="auto", **settings)
    assert parts_of(agent).learner.mode == "xla"
    assert tfrl.evaluate(agent, toy(app, "Delayed-v0"), episodes=30).mean_return < 0.75
    train(agent, toy(app, "Delayed-v0"), steps)
    assert tfrl.evaluate(agent, toy(app, "Delayed-v0"), episodes=30).mean_return > 0.85


@every_agent
def test_neither_resuming_nor_evaluating_changes_a_run(app, trained):
    twins = trained(app)
    assert differences(*twins.states) == []
    assert twins.episodes[0] == twins.episodes[1]


@pytest.mark.parametrize("app", ["ddpg", "rainbow", "replay_ac", "ppo"])
def test_a_segment_of_steps_equals_the_same_one_by_one(app):
    def state(one_by_one):
        falling = {"epsilon": 0.9, "epsilon_final": 0.2, "epsilon_steps": 23, "warmup_steps": 13}
        agent = build(app, compile="eager", updates_per_call=1, epochs=1, noise="ou", **falling)
        parts, lengths, episodes = parts_of(agent), [], []
        observe = parts.observe
        parts.observe = lambda *given: lengths.append(given[1]) or observe(*given)
        if one_by_one:
            parts.experience.steps_until_due = lambda: 1
        train(agent, toy(app), 47, callbacks=episodes.append)
        assert (max(lengths) == 1) == one_by_one
        return flat_state([agent, parts_of(agent).experience, list(map(vars, episodes))])

    assert differences(state(True), state(False)) == []


@pytest.mark.parametrize(
    ("app", "preset"), [(app, name) for app, x in AGENTS.items() for name in x.settings.presets]
)
def test_each_named_preset_acts(app, preset):
    env = toy(app)
    assert env.action_space.contains(build(app, preset=preset).act(env.reset()[0]))


@every_agent
def test_every_key_of_its_checkpoint_is_declared_and_none_of_format_1_is_lost(app, trained):
    agent = learner(trained(app).whole)
    keys = parts_of(agent).saved_keys()
    if samples := list((ROOT / "tests/formats/1" / app).glob("*/step-*")):
        with zipfile.ZipFile(max(samples)) as archive:
            stored = json.loads(archive.read("state.json"))["agent"]
        assert set(keys) == {*stored.get("learners", [stored])[0], "$schedules"}
    own = {key for key, path in keys.items() if path.startswith("agent.")}
    assert own <= set(declared_keys(type(agent)))


@every_agent
def test_nothing_is_traced_again(app, trained):
    twins = trained(app)  # with episodes, and so learning calls, of many lengths
    assert len(set(twins.traced_at)) == 1
    assert int(learner(twins.whole).updates) > 15


@every_agent
def test_a_loaded_agent_acts_as_it_did(app, trained):
    agent, _, folder, *_ = trained(app)
    loaded, observations = (
        tfrl.load(folder),
        parts_of(learner(agent)).actor.seen.observations()["observation"],
    )
    assert type(loaded) is type(agent)
    assert differences(flat_state(loaded), flat_state(agent)) == []
    ours, theirs = learner(agent), learner(loaded)
    np.testing.assert_array_equal(theirs.act(observations), ours.act(observations))
    assert ours.task.action_space.contains(theirs.act(observations[0]))


@every_agent
def test_init_from_takes_the_weights_and_the_filter_and_no_more(app, trained):
    source, _, folder, *_ = trained(app)
    agent = build(app, seed=5)
    fresh = flat_state(agent)
    warm_start(parts_of(agent), str(folder))
    ours, theirs = learner(agent), learner(source)
    for network, other in zip(ours.networks.models, theirs.networks.models, strict=True):
        np.testing.assert_array_equal(weights(network), weights(other))
    observations = parts_of(theirs).actor.seen.observations()["observation"]
    np.testing.assert_array_equal(ours.act(observations), theirs.act(observations))
    now = flat_state(agent)
    afresh = [x for x in fresh if re.search("optimizer|updates|random|generator|/steps", x)]
    assert all(np.array_equal(now[path], fresh[path]) for path in afresh)


@every_replaying_learner
def test_a_row_of_weight_zero_gives_no_gradient(app):
    if app == "xqc":
        pytest.skip("every row of a batch is in its batch statistics")

    def after_updates(change):
        agent = build(app, compile="eager", normalize_obs=False)
        train(agent, toy(app), 15)
        parts_of(agent).experience.store.flush()
        batch = parts_of(agent).experience.store.sample(8)
        is_first = tf.range(8) == 0
        obs, next_obs = batch.obs["observation"], batch.next_obs["observation"]
        batch = batch._replace(
            obs=tf.where(is_first[:, None], obs + change, obs),
            next_obs=tf.where(is_first[:, None], next_obs + change, next_obs),
            reward=tf.where(is_first, change, batch.reward),
            weight=tf.where(is_first, 0.0, 1.0),
        )
        agent.updates.assign(1)  # TD3's actor moves at every second update
        agent.update(*[batch] * (4 if app == "meta_rainbow" else 1))
        return flat_state(agent)

    assert differences(after_updates(0.0), after_updates(9.0)) == []


OPTIONS = {
    "app": list(ONLINE),
    "sampler": ["prioritized", "buckets"],
    "hindsight": [None, "future"],
    "style": ["stacked", "episodic", "xla"],
}
STYLES = {
    "stacked": {
        "n_step": 3,
        "replay_capacity": 60,
        "epsilon": 0.5,
        "epsilon_final": 0.1,
        "updates_per_step": 0.25,
    },
    "episodic": {
        "train_every": "episode",
        "episode_ends_rollout": True,
        "learning_rate_decay": 0.5,
        "epsilon": 1,
        "epsilon_final": 0,
    },
    "xla": {"compile": "xla"},
}
QUICK = [
    ("ddpg", "buckets", "future", "episodic"),
    ("dqn", "prioritized", "future", "xla"),
    ("ppo", "prioritized", None, "stacked"),
]


def resume_cases():
    for values in itertools.product(*OPTIONS.values()):
        is_alone_with_replay = values[0] in REPLAYING and not AGENTS[values[0]].settings.is_team
        if is_alone_with_replay or values[1:3] == ("prioritized", None):
            marks = [] if values in QUICK else [pytest.mark.slow]
            case = dict(zip(OPTIONS, values, strict=True))
            yield pytest.param(case, id="-".join(map(str, values)), marks=marks)


@pytest.mark.parametrize("case", list(resume_cases()))
def test_a_resumed_run_equals_one_that_was_never_stopped(case, tmp_path):
    app, style = case["app"], case["style"]
    settings = {"sampler": case["sampler"], "hindsight": case["hindsight"], **STYLES[style]}
    if app == "meta_rainbow":  # it has its own
        settings.pop("n_step", None)
    if style == "episodic" and "noise" in AGENTS[app].settings.names():
        settings["noise"] = "ou"

    has_copies = style == "stacked" and "nodes" not in AGENTS[app].settings.names()

    def one_env():
        env_id = "Goals-v0" if case["hindsight"] else "Match-v0"
        return toy(app, env_id, frame_stack=2 if style == "stacked" else 1)

    def session(folder, **options):
        env = [one_env() for _ in range(3)] if has_copies else one_env()
        agent = build(app, env, **settings)
        train(agent, env, STEPS, folder, resume=True, checkpoint_every=67, **options)
        return agent

    whole = session(tmp_path, eval_episodes=2, eval_every=50)
    state, logs = whole_state(whole), [rows(tmp_path / f) for f in ("progress.csv", "eval.csv")]
    # As if it had been killed before its last checkpoint, with rows written past the one before.
    max((tmp_path / "checkpoints").glob("step-*")).unlink()
    resumed = session(tmp_path, eval_episodes=2, eval_every=50)
    assert differences(state, whole_state(resumed)) == []
    assert logs == [rows(tmp_path / name) for name in ("progress.csv", "eval.csv")]
    assert int(learner(whole).updates) >= (35 if app in REPLAYING else 2)


@pytest.mark.parametrize("apps", [[x for x in ONLINE if x not in EXPERIMENTS], slow(EXPERIMENTS)])
def test_every_export_equals_its_agent_without_tfrl(apps, trained, tmp_path):
    observations = np.random.default_rng(0).uniform(-1, 1, (20, 2)).tolist()
    exported = {
        str(folder / "export" / name): player
        for agent, _, folder, *_ in map(trained, apps)
        for name, player in players(agent).items()
    }
    (tmp_path / "asked.json").write_text(json.dumps([[each, observations] for each in exported]))
    done = run([sys.executable, ROOT / "tests" / "without_tfrl.py", "asked.json"], tmp_path)
    for by_file, player in zip(json.loads(done.stdout), exported.values(), strict=True):
        for name in ("saved_model", "policy.tflite"):
            np.testing.assert_allclose(by_file[name], player.act(observations), atol=1e-5)


@every_agent
def test_seeds_decide_everything_and_agents_leave_each_other_alone(app, trained):
    first = trained(app)[0]
    before = whole_state(first)
    quick = {"compile": "eager", "train_every": 30, "updates_per_call": 1, "epochs": 1}
    other, twin = (build(app, seed=1, **quick) for _ in "ab")
    train(other, toy(app), 30), train(twin, toy(app), 30)
    assert differences(whole_state(other), whole_state(twin)) == []
    seen = min(parts_of(learner(other)).actor.seen.kept, 30)
    assert differences(before, whole_state(first)) == []
    other, first = learner(other), learner(first)
    assert (weights(other.policy.network) != weights(first.policy.network)).mean() > 0.8
    assert (
        parts_of(other).actor.seen.rows["observation"][:seen, 0]
        != parts_of(first).actor.seen.rows["observation"][:seen, 0]
    ).any()


@every_replaying_learner
def test_many_updates_in_a_call_equal_the_same_one_by_one(app, trained):
    together, apart = trained(app)[:2]
    before = weights(together.policy.network)
    parts_of(together).learner.learn(6)
    for _ in range(6):
        parts_of(apart).learner.learn(1)
    assert differences(whole_state(together), whole_state(apart)) == []
    assert (before != weights(together.policy.network)).any()
