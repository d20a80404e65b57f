"""The environment is the user's: its info, its numbers, its device and its directory."""

import contextlib
import os
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import DictInfoToList

import tfrl
from tests.support import TINY_FLAGS, slow, tiny, train
from tests.toys import Counter, Goals
from tfrl.base.errors import TfrlWarning
from tfrl.cli.environments import Environments
from tfrl.cli.main import main
from tfrl.envs.episodes import SeededEnv
from tfrl.envs.inspecting import task_of
from tfrl.envs.vector import as_group
from tfrl.spaces.env_settings import EnvSettings

pytestmark = pytest.mark.filterwarnings("error::tfrl.base.errors.TfrlWarning")
FORMS = {
    "single": lambda make: make(),
    "next step": lambda make: VectorWrapper(SyncVectorEnv([make] * 2)),
    "same step": lambda make: VectorWrapper(SyncVectorEnv([make] * 2, autoreset_mode="SameStep")),
    "list": lambda make: DictInfoToList(SyncVectorEnv([make] * 2)),
}


def watched(env, steps, lives=False):
    envs = as_group(env)
    envs.start(0)
    envs.watch(lives, goals=False)
    (space := envs.task.action_space).seed(0)
    return [envs.step(np.array([space.sample()] * envs.size)) for _ in range(steps)]


class Telling(Counter):
    def __init__(self, **info):
        super().__init__()
        self.info = info

    def step(self, action):
        return *super().step(action)[:4], dict(self.info)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("value", [None, "3", [3, [3]], np.ones(2), {"red": 3}, object()], ids=type)
def test_info_that_is_not_one_number_is_left_alone(form, value):
    env = form(lambda: Telling(lives=value, is_success=value, success=value, other=value))
    steps = watched(env, 3)
    assert steps[2].details[0] == {} and not np.any([step.life_lost for step in steps])
    with pytest.warns(TfrlWarning, match="terminal_on_life_loss has no effect"):
        watched(env, 1, lives=True)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_info_that_is_one_number_counts_in_any_type(form):
    env = form(lambda: Telling(lives=np.array([2]), is_success="soon", success=np.True_))
    assert watched(env, 3, lives=True)[2].details[0] == {"success_rate": 1}


class Drifting(gym.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, start, change, dtype=np.float64):
        box = spaces.Box(-(2**62), 2**62, (2,), dtype)
        self.observation_space = spaces.Dict(reading=box)
        self.start, self.change = np.array([1, start], dtype), np.array([1, change], dtype)

    def reset(self, *, seed=None, options=None):
        self.now = self.start
        return {"reading": self.now}, {}

    def step(self, action):
        self.now = self.now + self.change
        return {"reading": self.now}, 0.0, False, False, {}


@pytest.mark.parametrize("form", [FORMS["single"], FORMS["next step"]], ids=["single", "vector"])
@pytest.mark.parametrize(
    ("arguments", "is_erased"),
    [  # Near x, float32 has steps of about x / 2**23.
        ((1.7e9, 1), True),
        ((1.7e9, 86_400), False),
        ((48.8566, 1e-6), True),
        ((48.8566, 1e-3), False),
        ((1.0, 1e-9), True),
        ((1.7e18, 1, np.int64), True),
        ((2**23, 1, np.int64), False),
    ],
)
def test_changes_that_float32_erases_are_named_once(form, arguments, is_erased):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        watched(form(lambda: Drifting(*arguments)), 300)
    assert ["reading[1]" in str(each.message) for each in caught] == [True] * is_erased


SIMULATORS = ["Ant-v5", "Humanoid-v5", "HumanoidStandup-v5", "Pusher-v5", "Reacher-v5", "Hopper-v5"]
SIMULATORS += ["InvertedDoublePendulum-v5", "FetchPush-v4", "FetchSlide-v4", "FetchPickAndPlace-v4"]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", SIMULATORS)
def test_the_installed_simulators_are_precise_enough(env_id):
    watched(tfrl.make_env(env_id), 256)


@pytest.mark.parametrize("form", [FORMS["single"], FORMS["next step"]], ids=["single", "vector"])
@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (({"raeding": np.zeros(2)}, 0.0, False, False, {}), "raeding.*reading"),
        ((np.zeros(2), 0.0, False, False, {}), "must be a dict"),
        (({"reading": np.zeros(2)}, 0.0, False, False, []), "must be a python dictionary"),
        ((1, 2, 3), "four or five"),
    ],
)
def test_what_fails_gymnasiums_checker_is_refused(form, result, cause):
    def make():
        env = Drifting(0, 0)
        env.step = lambda action: result
        return gym.wrappers.PassiveEnvChecker(env)

    with pytest.raises(tfrl.UsageError, match=cause):
        watched(form(make), 1)


def test_an_environments_own_assertion_keeps_its_traceback():
    env = Drifting(0, 0)
    env.step = lambda action: np.testing.assert_equal(1, 2)
    with pytest.raises(AssertionError):
        watched(gym.wrappers.PassiveEnvChecker(env), 1)


@pytest.mark.parametrize(
    ("env_id", "length"),
    [
        ("BipedalWalker-v3", 100),
        ("LunarLanderContinuous-v3", 100),
        slow("CarRacing-v3", 40),
    ],
)
def test_a_box2d_episode_depends_on_its_seed_alone(env_id, length):
    pytest.importorskip("Box2D")
    first, second = (SeededEnv(gym.make(env_id, max_episode_steps=length)) for _ in "ab")
    (space := first.env.action_space).seed(0)
    first.start(0)
    for _ in range(3 * length):
        first.step(space.sample())
    assert second.resume(first.record(), replay=True)[1] is None
    for action in [space.sample() for _ in range(5 * length)]:
        np.testing.assert_equal(first.step(action), second.step(action))


def test_a_resume_between_episodes_notices_another_start():
    envs = as_group(Counter())
    envs.start(0)
    for _ in range(3):
        envs.step(np.zeros((1, 1)))
    # Its second episode starts at 100, and a new Counter's first at 0.
    assert as_group(Counter()).resume(envs.record(), True)[1] == [
        "the same seed led to another start"
    ]


@pytest.mark.parametrize("form", [FORMS["single"], FORMS["next step"]], ids=["single", "vector"])
def test_evaluate_gives_a_function_every_digit(form):
    seen = set()
    env = form(lambda: gym.wrappers.TimeLimit(Drifting(1.7e9, 1), 3))
    with warnings.catch_warnings(action="ignore"):
        result = tfrl.evaluate(lambda obs: seen.add(obs["reading"][1] - 1.7e9) or 0, env, 1)
    assert (result.lengths, seen) == ((3,), {0, 1, 2})
    for wrong, cause in ((lambda obs: 0.5, "gave 0.5"), ("runs/a", "or a function")):
        with pytest.raises(tfrl.UsageError, match=cause):
            tfrl.evaluate(wrong, env)


def test_a_pettingzoo_id_names_a_team_that_a_function_can_play():
    env = tfrl.make_env("Classic/rps_v2", {"max_cycles": 4})
    paper_and_rock = dict(zip(env.possible_agents, (1, 0), strict=True))
    metrics = tfrl.evaluate(lambda obs: {x: paper_and_rock[x] for x in obs}, env, 1).metrics
    assert metrics == {"return_player_0": 4, "return_player_1": -4}
    task = task_of(tfrl.make_env("mpe/simple_spread-v4"))
    assert (task.family, task.env.env) == ("mpe", "mpe/simple_spread-v4")
    for name, cause in (("classic/ches-v6", "chess-v6?"), ("mpe/simple_spred-v4", "spread-v4?")):
        with pytest.raises(tfrl.UsageError, match=cause):
            tfrl.make_env(name)


class Rig(Goals):
    """There is one, it lives in a folder of its own, and it answers nothing before a reset."""

    def __init__(self):
        super().__init__(discrete=True)
        os.chdir("rig")
        self.held, self.resets = Path("held").absolute(), 0
        self.held.mkdir()
        with Path("opened").open("a") as file:
            file.write("x")

    def reset(self, **arguments):
        self.resets += 1
        return super().reset(**arguments)

    def compute_reward(self, *goals):
        assert self.resets
        return super().compute_reward(*goals)

    def close(self):
        self.held.rmdir()


gym.register("Rig-v0", Rig, max_episode_steps=5)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rig").mkdir()
    return tmp_path / "rig"


def test_a_second_environment_that_cannot_be_made_says_how_to_run(rig):
    with Environments() as environments:
        environments.open_first(EnvSettings("Rig-v0"), "sync")
        with pytest.raises(tfrl.UsageError, match=r"FileExistsError.*give --eval_episodes=0"):
            environments.for_evaluation()
    assert [path.name for path in rig.iterdir()] == ["opened"]


def test_the_apps_open_one_environment_and_keep_their_paths(rig):
    def app(name, *flags):
        with contextlib.chdir(rig.parent), warnings.catch_warnings(action="ignore"):
            main(name, flags)

    flags = ["--env=Rig-v0", "--steps=10", "--eval_episodes=0", "--noexport", "--compile=eager"]
    app("dqn", *flags, *TINY_FLAGS, "--run_dir=first", "--hindsight=future")
    assert (rig / "opened").read_text() == "x"
    app("dqn", *flags, *TINY_FLAGS, "--run_dir=second", "--init_from=first")
    app("dagger", *flags, "--run_dir=third", "--expert=second")
    app("evaluate", "--run_dir=third", "--episodes=1")
    assert [path.name for path in rig.iterdir()] == ["opened"]


def test_hindsight_adds_no_reset_and_missing_lives_are_named(rig):
    env = gym.make("Rig-v0")
    agent = tiny(env, tfrl.DQN, hindsight="final", terminal_on_life_loss=True, compile="eager")
    with pytest.warns(TfrlWarning) as caught:
        train(agent, env, 12)
    assert sum("terminal_on_life_loss" in str(each.message) for each in caught) == 1
    assert env.unwrapped.resets == 3  # at steps 0, 5 and 10
