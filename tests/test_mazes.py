"""The key-door tasks, and users' own maps."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import tfrl

SHORTEST = {
    "KeyDoor-v0": 21,
    "KeyDoor-v1": 21,
    "KeyDoor-v2": 21,
    "KeyDoor-v3": 27,
    "Corridor-v0": 13,
}
MAP = "#######\n#D..#K#\n#A....#\n#######\n"


def shortest_solution(env):
    env.reset()
    level = seen = {env.clone_state()}
    for steps in range(1, 99):
        reached = set()
        for state, action in [(s, a) for s in level for a in range(env.action_space.n)]:
            env.restore_state(state)
            _, reward, terminated, _, _ = env.step(action)
            if reward == 1:
                return steps
            if not terminated:
                reached.add(env.clone_state())
        level, seen = reached - seen, seen | reached


def own_map(tmp_path, text, encoding="utf-8"):
    (tmp_path / "map.txt").write_bytes(text.encode(encoding))
    return tfrl.make_env("tfrl/KeyDoor-v0", {"map": str(tmp_path / "map.txt")}).unwrapped


@pytest.mark.parametrize("name", SHORTEST)
def test_each_task(name):
    env = gym.make(f"tfrl/{name}")
    check_env(env.unwrapped)
    assert (env.spec.max_episode_steps, env.observation_space.shape) == (200, (84, 84, 3))
    assert shortest_solution(env.unwrapped) == SHORTEST[name]


def test_a_wall_ends_a_maze_and_only_blocks_the_corridor():
    maze, corridor = gym.make("tfrl/KeyDoor-v0"), gym.make("tfrl/Corridor-v0")
    maze.reset(), corridor.reset()
    assert maze.step(2)[1:3] == (-1, True)
    assert [corridor.step(0)[1:3] for _ in range(3)] == [(0, False)] * 3  # on the door, with no key


def test_the_picture_shows_whether_the_key_is_held():
    env = gym.make("tfrl/Corridor-v0")
    start, _ = env.reset()
    back = [env.step(action)[0] for action in [1] * 6 + [0] * 6][-1]
    assert np.unique(np.argwhere(start != back)[:, 1]).tolist() == list(range(74, 84))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MAP, "utf-8"),
        ("\r\n" + MAP.lower().replace("\n", " \t\r\n") + "\r\n", "utf-8-sig"),
        ("  D..#K\n  A....", "utf-8"),
    ],
)
def test_a_map_as_people_save_it(text, encoding, tmp_path):
    assert shortest_solution(own_map(tmp_path, text, encoding)) == 5 + 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MAP.replace("A.", "Ax"), "line 3: 'x' is none of"),
        ("\n" + MAP.replace("A.", "A"), "line 4: 6 cells, and the first row has 7"),
        (MAP.replace("A.", "AK"), "line 3: a second key, after line 2"),
        (MAP.replace("D", "."), r"lines 1 to 4: there is no door \(D\)"),
        (MAP.replace("A....", "A..#."), "line 2: the agent cannot reach the key"),
        ("A## \n K.D", "line 2: ' ' is none of"),
        ("AKD" + "." * 82, "line 1: a map has at most 84"),
        ("\n", "must have 1 to 84 rows"),
    ],
)
def test_a_bad_map_is_refused_with_its_line(text, cause, tmp_path):
    with pytest.raises(tfrl.UsageError, match=cause):
        own_map(tmp_path, text)
