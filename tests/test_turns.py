"""Turn-based games. In `Relay`, move n pays its maker n and the other player 10 n."""

import json

import numpy as np
import pytest

import tfrl
from tests.support import differences, flat_state, members, rows, slow, tiny, train
from tests.toy_tasks import Relay
from tfrl.base.errors import UsageError
from tfrl.cli.main import main
from tfrl.core.parts import parts_of

TICTACTOE = "pettingzoo.classic.tictactoe_v3"
# What each move saw, the reward until its player's next turn, what that saw, and whether it ended.
MOVES = {
    "first": {(0, 1 + 20, 2, False), (2, 3 + 40, 4, False), (4, 5, 5, True)},
    "second": {(1, 2 + 30, 3, False), (3, 4 + 50 + 100, 5, True)},
}


def stored(agent):
    (store := parts_of(agent).experience.store).flush()
    batch = store.sample(200)
    seen, then = (each["observation"][:, -1] for each in (batch.obs, batch.next_obs))
    columns = seen, batch.reward, then, batch.terminated
    return set(zip(*(each.numpy().tolist() for each in columns), strict=True))


def play_by_hand(team, env, games):
    for _ in range(games):
        env.reset()
        for name in env.agent_iter():
            obs, *outcome, info = ({name: each} for each in env.last())
            team.observe(obs, *outcome, info)
            is_over = outcome[1][name] or outcome[2][name]
            env.step(None if is_over else team.explore(obs, info)[name])


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_transition_runs_from_a_move_to_its_players_next_turn(by_hand):
    team = tiny(Relay(), tfrl.MultiDQN, warmup_steps=99)
    assert team.settings.action_mask
    if by_hand:
        play_by_hand(team, Relay(), 3)
    else:
        train(team, [Relay(), Relay()], 30)
    assert dict(zip(MOVES, map(stored, members(team)), strict=True)) == MOVES
    assert team.steps == (15 if by_hand else 30)


def test_a_time_limit_pays_everyone_and_ends_no_return():
    env = tfrl.make_env("tests.toy_tasks", max_episode_steps=3, frame_stack=2)
    train(team := tiny(env, tfrl.MultiDQN, warmup_steps=99, shared_weights=True), env, 9)
    assert stored(*members(team)) == {(0, 21, 2, False), (2, 3, 3, False), (1, 32, 3, False)}


def test_a_return_goes_over_the_other_players_turns():
    plain = {"normalize_rewards": False, "gamma": 1.0, "gae_lambda": 1.0, "compile": "eager"}
    team, found = tiny(Relay(), tfrl.MultiPPO, rollout_steps=10, **plain), []
    first = members(team)[0]
    first.update = lambda batch: found.append(first.with_advantages(batch))
    train(team, Relay(), 10)
    targets = found[0].extras["target"][found[0].weight > 0]
    assert targets.numpy() == pytest.approx([21 + 43 + 5, 43 + 5, 5] * 2)


def test_a_player_keeps_its_memory_while_it_waits():
    team = tiny(Relay(), tfrl.MultiDQN, warmup_steps=99, recurrent="gru", recurrent_size=4)
    train(team, Relay(), 5)
    (store := parts_of(second := members(team)[1]).experience.store).flush()
    batch = store.sample(50)
    at = int(np.argmax(batch.obs["observation"][:, 0] == 3))
    mask = {"second": [0, 1, 1]}
    _, states = team.act({"second": [1]}, action_mask=mask, state=team.initial_state())
    np.testing.assert_allclose(batch.obs["$state"][at, :4], states["second"][:4], atol=1e-6)
    assert states["first"].tolist() == second.initial_state().tolist()


def test_an_opponent_is_an_earlier_policy_and_teaches_nothing():
    settings = {"opponent_pool": 2, "opponent_every": 50, "shared_weights": True}
    settings |= {"distributional": False}
    team = tiny(
        Relay(), tfrl.MultiDQN, warmup_steps=0, epsilon=0, **settings, updates_per_step=1e-9
    )
    (agent,), steps = members(team), []

    def prefer(action):
        *others, _ = (0 * each for each in agent.q_network.get_weights())
        agent.q_network.set_weights([*others, np.eye(3)[action]])

    prefer(1)
    train(team, Relay(), 55)
    prefer(2)
    train(team, Relay(), 40, on_step=steps.append)
    taken = [action for each in steps for action in each.action.values()]
    assert 0 < taken.count(1) < taken.count(2)
    assert len(parts_of(team).actor.pool.policies) == 1
    assert len(parts_of(agent).experience.store) < 95 - taken.count(1) + 1


@pytest.mark.parametrize("kind", [slow(tfrl.MultiPPO), tfrl.MultiDQN])
def test_self_play_resumes_exactly(kind, tmp_path):
    settings = {"opponent_pool": 2, "opponent_every": 20, "shared_weights": True}
    settings |= {"recurrent": "gru", "recurrent_size": 4, "normalize_obs": True}

    def session():
        envs = [tfrl.make_env(TICTACTOE) for _ in range(2)]
        team = tiny(envs, kind, **settings)
        train(team, envs, 160, tmp_path, resume=True, checkpoint_every=102)
        return flat_state({"agent": team, "experience": parts_of(team).experience})

    whole = session()
    max((tmp_path / "checkpoints").glob("step-*")).unlink()
    assert differences(whole, session()) == []


def test_an_evaluation_takes_each_seat_in_turn():
    def first_free(observations):
        return {name: obs["action_mask"].argmax() for name, obs in observations.items()}

    # Both fill the squares in order, which gives the first player a diagonal.
    result = tfrl.evaluate(first_free, tfrl.make_env(TICTACTOE), 5, opponent=first_free)
    assert result.returns == (1, 1, 1, -1, -1)
    assert [result.metrics[each] for each in ("wins", "draws", "losses")] == [3, 0, 2]


def test_the_apps(tmp_path, capsys):
    flags = [
        "--steps=320",
        "--hidden=8",
        "--rollout_steps=10",
        "--compile=graph",
        "--shared_weights",
    ]
    main("multi_ppo", [f"--env={TICTACTOE}", *flags, "--eval_episodes=6", f"--run_dir={tmp_path}"])
    (logged,) = rows(tmp_path / "eval.csv")
    assert sum(float(logged[each]) for each in ("wins", "draws", "losses")) == 6
    export, results = tmp_path / "export", []
    for ours in (f"--run_dir={tmp_path}", f"--policy={export}"):
        for opponent in ("random", tmp_path, export):
            main("evaluate", [ours, f"--opponent={opponent}"])
            results.append(json.loads(capsys.readouterr().out.splitlines()[-1]))
    assert results[:3] == results[3:]
    assert results[1] == results[2]
    assert results[1]["wins"] == results[1]["losses"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: tfrl.MultiPPO(Relay(), central_critic=True), "only the player to move"),
        (lambda: tfrl.MultiPPO(tfrl.make_env("tests.toy_team"), opponent_pool=1), "turn-based"),
        (lambda: tfrl.PPO(Relay()), "Use multi_ppo"),
        (lambda: tfrl.evaluate(abs, tfrl.make_env("CartPole-v1"), opponent="random"), "several"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(UsageError, match=cause):
        call()
