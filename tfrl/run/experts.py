"""Makes a function that labels observations, of whatever the user gives as an expert."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from tfrl.agents.base import Agent
from tfrl.errors import UsageError
from tfrl.files import as_path
from tfrl.run.checkpoints import load
from tfrl.run.directory import RunDirectory
from tfrl.run.exported import open_export
from tfrl.spaces.observations import Leaves, ObservationLayout, batch_size
from tfrl.spaces.task import Task

Act = Callable[[Leaves], np.ndarray]


def open_expert(task: Task, expert: Any) -> Act:
    """A function from a batch of observations to actions that lie in the task's space."""
    if expert is None:
        raise UsageError("dagger needs an expert: a run directory, an export, or a function.")
    layout = ObservationLayout(task.observation_space)
    try:
        act = _opened(task, layout, expert)
    except UsageError as error:
        raise UsageError(f"The expert does not suit this environment. {error}") from error
    return lambda obs: _checked(act(obs), batch_size(obs), task.action_space)


def _opened(task: Task, layout: ObservationLayout, expert: Any) -> Act:
    if isinstance(expert, str) and RunDirectory(expert).config.is_file():
        expert = load(expert)
    if isinstance(expert, Agent):
        expert.task.check_fits(task)
        expert.policy.refresh()
        return expert.policy.act
    if isinstance(expert, str):
        policy, described = open_export(as_path(expert))
        policy.check_fits_task(task, described)
        return policy.act
    function = getattr(expert, "act", expert)
    return lambda obs: [function(layout.joined(obs, row)) for row in range(batch_size(obs))]  # type: ignore[return-value]


def _checked(actions: Any, rows: int, space: spaces.Space[Any]) -> np.ndarray:
    try:
        batch = np.array(actions, float).reshape(rows, *(space.shape or ()))
        if isinstance(space, spaces.Box):  # as the environment's own bounds would
            if np.isfinite(batch).all():
                return batch.clip(space.low, space.high)
        elif (batch % 1 == 0).all() and all(map(space.contains, batch.astype(space.dtype))):
            return batch.astype(np.int64)
    except (TypeError, ValueError):
        pass
    raise UsageError(f"The expert gave {actions[0]!r}, which is not an action of {space}.")
