"""Lets an agent take one step in every copy of its environment."""

from typing import Any

from tfrl.agents.base import Agent
from tfrl.envs.episodes import SUCCESS
from tfrl.envs.group import EnvGroup
from tfrl.envs.inspecting import frame_skip, task_of
from tfrl.errors import warn
from tfrl.run.directory import refuse_changes
from tfrl.run.events import Episode
from tfrl.run.finite import check_observations, check_step
from tfrl.seeding import derive_seed
from tfrl.settings.run import EnvSettings
from tfrl.spaces.observations import Leaves
from tfrl.state import Stateful


class VectorCollector(Stateful):
    saved = ("step", "episodes", "returns", "lengths", "environment", "records")

    def __init__(self, agent: Agent, envs: EnvGroup) -> None:
        self._agent, self._envs = agent, envs
        self.step = self.episodes = 0
        self.returns, self.lengths = [0.0] * envs.size, [0] * envs.size
        self.environment = task_of(envs).env.as_json()
        self.records: list[Any] = []
        self._obs: Leaves = {}
        self._frame_skip = frame_skip(envs)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of progress.csv that not every run has."""
        roster = self._agent.task.roster
        returns = [f"return_{name}" for name in roster.names] if roster else []
        return (*["frames"] * bool(self._frame_skip), *returns, *self._agent.metrics)

    def before_capture(self) -> None:
        self.records = self._envs.record()

    def start(self) -> None:
        # An agent that trains a second time meets new episodes.
        self._obs = self._envs.start(
            derive_seed(self._agent.settings.seed, "envs", self._agent.steps)
        )
        check_observations(self._obs, self.step)
        self._begin(list(range(self._envs.size)))

    def resume(self, replay: bool) -> None:
        refuse_changes(EnvSettings, self.environment, task_of(self._envs).env.as_json())
        self._obs, problems = self._envs.resume(self.records, replay)
        if restarted := [number for number, problem in enumerate(problems) if problem]:
            warn(
                f"The episode under way cannot go on, because {problems[restarted[0]]}. A new one "
                "begins, so this run will differ from one that was never stopped."
            )
            self._begin(restarted)

    def collect(self) -> list[Episode]:
        """One turn of the loop. Returns the episodes that ended in it."""
        agent, obs = self._agent, self._obs
        agent.see(obs)
        choice = agent.explore(obs)
        outcome = self._envs.step(agent.to_env(choice.action))
        self.step += len(outcome.stepped)
        check_step(outcome, self.step)
        agent.observe(obs, choice, outcome)
        self._obs = outcome.obs
        for number in outcome.stepped:
            self.returns[number] += outcome.reward[number]
            self.lengths[number] += 1
        episodes = []
        for number in outcome.ended:
            self.episodes += 1
            total, length = self.returns[number], self.lengths[number]
            details = {k: v for k, v in (outcome.details[number] or {}).items() if k != SUCCESS}
            frames = self._frame_skip and self._frame_skip * self.step
            episodes.append(
                Episode(
                    self.step, self.episodes, total, length, dict(agent.latest), frames, details
                )
            )
            self._begin([number])
        return episodes

    def _begin(self, envs: list[int]) -> None:
        for number in envs:
            self.returns[number], self.lengths[number] = 0.0, 0
        self._agent.begin_episodes(envs)
