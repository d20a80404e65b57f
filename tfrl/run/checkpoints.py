"""The checkpoints of a run: the last two whole states, and the best policy."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfrl.agents.base import Agent
from tfrl.errors import DamagedFileError, StorageError, UsageError, warn
from tfrl.files import PathLike, writing
from tfrl.run.directory import RunDirectory
from tfrl.settings.catalog import AGENTS
from tfrl.settings.fields import checked
from tfrl.settings.run import Checkpoint
from tfrl.spaces.task import Task
from tfrl.state import Stateful, Tree, capture, restore
from tfrl.state.archive import read_archive, write_archive

FORMAT = 1
KEPT = 2
_KIND = "checkpoint"


class Checkpoints:
    def __init__(self, directory: RunDirectory) -> None:
        self._folder = directory.checkpoints
        self.best = self._folder / "best.zip"
        self._last_good: Path | None = None

    def newest_first(self) -> list[Path]:
        return sorted(self._folder.glob("step-*.zip"), reverse=True)

    def save(self, step: int, agent: Agent, run: Stateful) -> None:
        path = self._folder / f"step-{step:012}.zip"
        state = {**_describe(agent), "experience": capture(agent.experience), "run": capture(run)}
        write_archive(path, _KIND, FORMAT, state)
        if path != self._last_good:
            with writing(self._folder):
                for old in set(self._folder.glob("step-*")) - {path, self._last_good}:
                    old.unlink()
        self._last_good = path

    def save_best(self, agent: Agent) -> None:
        write_archive(self.best, _KIND, FORMAT, _describe(agent))

    def restore(self, agent: Agent, run: Stateful) -> bool:
        """Brings back the newest whole state, if there is any."""
        for path, last_hope in _attempts(self.newest_first()):
            with _skipped_if_damaged(last_hope), read_archive(path, _KIND, FORMAT, True) as tree:
                _check_factories(tree, agent.factories)
                Task.from_json(tree["task"]).check_fits(agent.task)
                restore(agent, tree["agent"], "agent")
                restore(agent.experience, tree["experience"], "experience")
                restore(run, tree["run"], "run")
                self._last_good = path
                return True
        return False


def load(
    run_dir: PathLike,
    checkpoint: Checkpoint = "last",
    agent_class: type[Agent] | None = None,
    **factories: Any,
) -> Agent:
    """The agent of a run, without its replay buffer. Nothing that the run names is imported.

    A run with the user's own networks or optimizers needs the same `factories` again, and one of
    the user's own algorithm needs its `agent_class`.
    """
    directory = RunDirectory(run_dir)
    directory.read_config()
    checkpoints = Checkpoints(directory)
    if checked("checkpoint", Checkpoint, checkpoint) == "best":
        paths = [checkpoints.best] if checkpoints.best.exists() else []
        missing = "no best checkpoint, because it has made no evaluation"
    else:
        paths, missing = checkpoints.newest_first(), "no checkpoint yet"
    for path, last_hope in _attempts(paths):
        with _skipped_if_damaged(last_hope), read_archive(path, _KIND, FORMAT) as tree:
            kind = agent_class or _shipped_class(tree)
            _check_factories(tree, factories)
            agent = kind(Task.from_json(tree["task"]), **tree["settings"], **factories)
            return restore(agent, tree["agent"], "agent")
    raise StorageError(f"The run at {directory.path} has {missing}.")


def borrow(agent: Agent) -> None:
    """Gives a new agent the parts that it takes from the last checkpoints of other runs."""
    for name, run_dir in ({} if agent.steps else agent.borrowed()).items():
        directory = RunDirectory(run_dir)
        if (app := directory.read_config()["app"]) != agent.settings.app:
            raise UsageError(f"{run_dir} holds a run of {app}, not of {agent.settings.app}.")
        if not (paths := Checkpoints(directory).newest_first()):
            raise StorageError(f"The run at {run_dir} has no checkpoint yet.")
        for path, last_hope in _attempts(paths):
            with _skipped_if_damaged(last_hope), read_archive(path, _KIND, FORMAT) as tree:
                Task.from_json(tree["task"]).check_fits(agent.task)
                restore(getattr(agent, name), tree["agent"][name], f"{run_dir}'s {name}")
                agent.after_borrowing(tree["settings"])
                break


def _describe(agent: Agent) -> Tree:
    return {
        "app": agent.settings.app,
        "class": type(agent).__name__,
        "settings": agent.settings.as_json(),
        "factories": sorted(agent.factories),
        "task": agent.task.as_json(),
        "agent": capture(agent),
    }


def _shipped_class(tree: Tree) -> type[Agent]:
    entry = AGENTS.get(tree["app"])
    if entry is None or entry.class_name != tree["class"]:
        raise UsageError(
            f"This run's agent is a {tree['class']}, which is not part of tfrl. Open it in Python: "
            f"tfrl.load(run_dir, agent_class={tree['class']})."
        )
    return entry.agent_class()


def _check_factories(tree: Tree, given: dict[str, Any]) -> None:
    if missing := [name for name in tree["factories"] if given.get(name) is None]:
        arguments = ", ".join(f"{name}=..." for name in missing)
        raise UsageError(
            f"This run has its own {' and '.join(missing)}, and a checkpoint holds no code. Give "
            f"the same again in Python, as in tfrl.load(run_dir, {arguments})."
        )
    if extra := sorted(
        name for name in given.keys() - tree["factories"] if given[name] is not None
    ):
        raise UsageError(f"This run was not made with its own {extra[0]}, so leave that out.")


def _attempts(paths: list[Path]) -> Iterator[tuple[Path, bool]]:
    return ((path, path == paths[-1]) for path in paths)


@contextlib.contextmanager
def _skipped_if_damaged(last_hope: bool) -> Iterator[None]:
    try:
        yield
    except DamagedFileError as error:
        if last_hope:
            raise
        warn(f"{error} Using the checkpoint before it.")
