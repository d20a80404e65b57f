"""PettingZoo's parallel environments: made from a module's name, with a limit and a frame stack."""

from typing import Any

from tfrl.envs.frame_stack import pushed, stacked_space
from tfrl.errors import UsageError
from tfrl.settings.run import EnvSettings

ParallelEnv = Any
"""tfrl asks only for the interface, so it does not import PettingZoo."""


def is_parallel(env: Any) -> bool:
    if hasattr(env, "agent_iter"):
        raise UsageError(
            "This is a turn-based (AEC) PettingZoo environment. Use its parallel_env(), or "
            "pettingzoo.utils.aec_to_parallel."
        )
    return hasattr(env, "possible_agents")


class Parallel:
    """A parallel environment that knows the settings that made it, and applies the last two."""

    def __init__(self, env: ParallelEnv, settings: EnvSettings) -> None:
        self.env, self.settings = env, settings
        self.agents: list[Any] = []
        self._frames, self._steps = settings.frame_stack or 1, 0
        self._spaces = {agent: env.observation_space(agent) for agent in env.possible_agents}
        if self._frames > 1:
            self._spaces = {a: stacked_space(s, self._frames) for a, s in self._spaces.items()}
        self._stacks: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name == "env":  # while it is being copied
            raise AttributeError(name)
        return getattr(self.env, name)

    def observation_space(self, agent: Any) -> Any:
        return self._spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        obs, infos = self.env.reset(seed=seed, options=options)
        self._steps, self._stacks, self.agents = 0, {}, list(self.env.agents)
        return self._stacked(obs), infos

    def step(self, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
        obs, rewards, terminations, truncations, infos = self.env.step(actions)
        obs, self._steps, self.agents = self._stacked(obs), self._steps + 1, list(self.env.agents)
        if self._steps == self.settings.max_episode_steps:
            truncations, self.agents = {**truncations, **dict.fromkeys(self.agents, True)}, []
        self._stacks = {agent: obs[agent] for agent in self.agents if agent in self._stacks}
        return obs, rewards, terminations, truncations, infos

    def _stacked(self, obs: dict[Any, Any]) -> dict[Any, Any]:
        if self._frames == 1:
            return obs
        for agent in obs.keys() & self._spaces.keys():
            self._stacks[agent] = pushed(self._spaces[agent], self._stacks.get(agent), obs[agent])
        return {agent: self._stacks.get(agent, frame) for agent, frame in obs.items()}
