"""From an id to an environment, with a short message for whatever goes wrong on the way."""

import contextlib
import dataclasses
import importlib
import importlib.util
import io
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from tfrl.envs import atari
from tfrl.envs.families import family_of_spec
from tfrl.envs.frame_stack import FrameStack
from tfrl.envs.old_gym import OLD_GYM
from tfrl.envs.parallel import TURN_BASED, Parallel, is_parallel
from tfrl.envs.team import TeamEnv
from tfrl.errors import Error, UsageError, require_extra, suggestion
from tfrl.settings.run import EnvSettings


def make_env(
    env: str,
    env_kwargs: Mapping[str, Any] | None = None,
    *,
    max_episode_steps: int | None = None,
    frame_stack: int | None = None,
    wrapper: Sequence[str] = (),
    render: bool = False,
    atari_preprocessing: bool = True,
) -> Any:
    """The environment that the apps make from the flags of the same names.

    It is a Gymnasium one, or for the name of a PettingZoo module, a parallel one.
    """
    given = {
        "env": env,
        "env_kwargs": dict(env_kwargs or {}),
        "max_episode_steps": max_episode_steps,
        "frame_stack": frame_stack,
        "wrapper": wrapper,
        "render": render,
        "atari_preprocessing": atari_preprocessing,
    }
    made = build_env(EnvSettings.picked_from(given))
    return made.parallel if isinstance(made, TeamEnv) else made


def build_env(settings: EnvSettings) -> gym.Env:
    if settings.env is None:
        raise UsageError("Name an environment, as in --env=HalfCheetah-v4.")
    env_id = registered_id(settings.env)
    wrappers = {name: _find_wrapper(name) for name in settings.wrapper}
    kwargs = dict(settings.env_kwargs)
    if settings.render:
        kwargs["render_mode"] = "human"
    if env_id not in gym.registry:
        with _explained(f"Cannot make {env_id}"):
            parallel = _import(env_id).parallel_env(**kwargs)
        if not is_parallel(parallel):
            raise UsageError(
                f"{env_id}.parallel_env must return an environment with possible_agents."
            )
        parallel = _wrapped(parallel, settings, wrappers, is_parallel)
        made = dataclasses.replace(settings, env=env_id, frame_stack=settings.frame_stack or 1)
        with _explained(f"Cannot use {env_id}"):
            return TeamEnv(Parallel(parallel, made))
    if settings.max_episode_steps is not None:
        kwargs["max_episode_steps"] = settings.max_episode_steps
    is_atari = settings.atari_preprocessing and atari.shows_screens(gym.registry[env_id], kwargs)
    with _explained(f"Cannot make {env_id}"), without_version_advice():
        env = atari.make_game(env_id, kwargs) if is_atari else gym.make(env_id, **kwargs)
    env = _wrapped(env, settings, wrappers, lambda wrapped: isinstance(wrapped, gym.Env))
    frames = settings.frame_stack or (atari.FRAME_STACK if is_atari else 1)
    return FrameStack(env, frames) if frames > 1 else env


def names_a_module(name: str | None) -> bool:
    """Whether making this environment would import a module that tfrl does not install."""
    name = (name or "").strip()
    is_ours = re.fullmatch(r"mpe2\.simple\w*", name) or _look_up(name)
    return ":" in name or (_is_module_name(name) and not is_ours)


def family_of_id(name: str) -> str | None:
    spec = gym.registry.get(registered_id(name))
    return family_of_spec(spec) if spec else None


def bare_id(name: str | None) -> str:
    return (name or "").rpartition(":")[2]


def registered_id(name: str) -> str:
    """The id as Gymnasium spells it, after importing whatever registers it, or a team's module."""
    module, _, wanted = (part.strip() for part in name.rpartition(":"))
    if module:
        _import(module)
    if found := _look_up(wanted):
        return found
    if not module and _is_module_name(wanted) and (team := _team_module(wanted)):
        return team
    _import("ale_py")
    if not _look_up(wanted) and wanted.lower().startswith("minatar"):
        require_extra("minatar", "envs", wanted)
        if "MinAtar/Breakout-v1" not in gym.registry:
            _import("minatar.gym").register_envs()
    if not _look_up(wanted) and wanted.lower().startswith("fetch"):
        require_extra("gymnasium_robotics", "envs", wanted)
        with contextlib.redirect_stderr(io.StringIO()):  # it prints release notes
            _import("gymnasium_robotics")
    if not (found := _look_up(wanted)):
        raise UsageError(f"Unknown environment {wanted!r}.{_hint(module, wanted)}")
    return found


@contextlib.contextmanager
def without_version_advice() -> Iterator[None]:
    """Published returns are for particular versions, so an older one is asked for on purpose."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is out of date")
        yield


def _wrapped(
    env: Any, settings: EnvSettings, wrappers: Mapping[str, Any], is_env: Callable[[Any], bool]
) -> Any:
    for name in settings.wrapper:
        with _explained(f"The wrapper {name} failed"):
            env = wrappers[name](env)
        if not is_env(env):
            raise UsageError(f"The wrapper {name} must return an environment, not {env!r}.")
    return env


def _hint(module: str, wanted: str) -> str:
    if wanted in getattr(getattr(sys.modules.get("gym"), "envs", None), "registry", ()):
        return f" {OLD_GYM}"
    if module and hasattr(_import(module), "parallel_env"):
        return f" For the team in that module, write only {module}."
    task = f"mpe2.{wanted.rpartition('/')[2]}"
    if "simple" in wanted.lower() and (hint := suggestion(task, _particle_tasks())):
        return hint
    own = f" {module} registers no such id." if module else " For one of your own, write module:Id."
    return suggestion(wanted, gym.registry) or own


def _particle_tasks() -> list[str]:
    found = importlib.util.find_spec("mpe2")
    modules = pkgutil.iter_modules(found.submodule_search_locations) if found else ()
    return [f"mpe2.{each.name}" for each in modules if re.search(r"_v\d+$", each.name)]


def _is_module_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _team_module(name: str) -> str | None:
    """None for a plain word that is no module, and so may be a misspelt id."""
    _search_working_directory()
    if name.lower().startswith("mpe2."):
        require_extra("mpe2", "envs", name)
        name = name.lower()
        if name not in (tasks := _particle_tasks()):
            raise UsageError(f"Unknown environment {name!r}.{suggestion(name, tasks)}")
    if "." not in name and importlib.util.find_spec(name) is None:
        return None
    if not hasattr(found := _import(name), "parallel_env"):
        if hasattr(found, "raw_env"):
            raise UsageError(TURN_BASED)
        raise UsageError(
            f"The module {name} has no parallel_env, so it is no PettingZoo environment. For a "
            f"Gymnasium one that it registers, write {name}:Id."
        )
    return name


def _look_up(wanted: str) -> str | None:
    if wanted in gym.registry:
        return wanted
    same = [known for known in gym.registry if known.lower() == wanted.lower()]
    return same[0] if len(same) == 1 else None


def _search_working_directory() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _import(module: str) -> ModuleType:
    _search_working_directory()
    with _explained(f"Cannot import {module}"):
        return importlib.import_module(module)


def _find_wrapper(name: str) -> Callable[[gym.Env], gym.Env]:
    module, _, attribute = (part.strip() for part in name.rpartition(":"))
    if not module:
        raise UsageError(f"Write a wrapper as module:callable, not {name!r}.")
    found = _import(module)
    if not callable(getattr(found, attribute, None)):
        raise UsageError(f"{module} has no wrapper {attribute}.{suggestion(attribute, dir(found))}")
    return getattr(found, attribute)


@contextlib.contextmanager
def _explained(doing: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except gym.error.DependencyNotInstalled as error:
        require_extra("Box2D", "envs", "This environment")
        raise UsageError(f"{doing}: {error}") from error
    except Exception as error:  # the user's own code may raise anything
        is_old = getattr(error, "name", "") == "gym" or "Gym is incompatible" in str(error)
        reason = OLD_GYM if is_old else f"{type(error).__name__}: {error}"
        raise UsageError(f"{doing}: {reason}") from error
