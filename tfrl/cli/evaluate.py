"""The evaluate app."""

import json
from pathlib import Path
from typing import Any

import tfrl
from tfrl.cli.trust import require_modules_again
from tfrl.envs.group import LocalGroup
from tfrl.envs.inspecting import task_of
from tfrl.envs.making import bare_id, build_env, registered_id
from tfrl.errors import UsageError
from tfrl.files import as_path, read_json
from tfrl.run.directory import RunDirectory
from tfrl.run.evaluation import play
from tfrl.run.events import Evaluation
from tfrl.run.exported import DESCRIPTION, DESCRIPTION_FORMAT, FILES, ExportedPolicy
from tfrl.settings.run import EnvSettings
from tfrl.settings.tools import EvaluateSettings
from tfrl.spaces.observations import ObservationLayout
from tfrl.spaces.task import Task


def run(app: str, given: dict[str, Any]) -> None:
    settings = EvaluateSettings.picked_from(given)
    if settings.run_dir is None:
        result = _evaluate_export(as_path(given["policy"]), settings, given)
    else:
        saved = EnvSettings.picked_from(RunDirectory(settings.run_dir).read_config()["settings"])
        with build_env(_env_settings(saved, given)) as env:
            agent = tfrl.load(settings.run_dir, settings.checkpoint)
            result = tfrl.evaluate(agent, env, settings.episodes, settings.seed)
    print(json.dumps({"episodes": result.episodes, **result.summary()}))


def _evaluate_export(path: Path, settings: EvaluateSettings, given: dict[str, Any]) -> Evaluation:
    if (path / DESCRIPTION).is_file():  # the export folder itself
        listed = read_json(path / DESCRIPTION, DESCRIPTION_FORMAT)["files"]
        path = next((path / name for name in FILES.values() if name in listed), path)
    policy = ExportedPolicy(path)
    described = path.absolute().parent / DESCRIPTION
    task = Task.from_json(read_json(described, DESCRIPTION_FORMAT)) if described.is_file() else None
    with build_env(_env_settings(task.env if task else EnvSettings(), given)) as env:
        if task:
            task.check_fits(task_of(env))
        layout = ObservationLayout(env.observation_space)
        policy.check_fits(layout)
        if (shape := policy.act(layout.zeros(1)).shape[1:]) != env.action_space.shape:
            raise UsageError(f"{path} gives actions of shape {shape}, not {env.action_space}.")
        result = play(policy.act, LocalGroup([env]), settings.episodes, settings.seed)
    return result


def _env_settings(saved: EnvSettings, given: dict[str, Any]) -> EnvSettings:
    """The flags over the saved settings. Arguments saved for another id do not carry over."""
    require_modules_again(saved, given)
    kept = {**saved.as_json(), "render": False}
    if given.get("env") and registered_id(given["env"]) != bare_id(saved.env):
        kept.update(env_kwargs={}, max_episode_steps=None)
    return EnvSettings.picked_from({**kept, **given})
