"""Writes a policy as a SavedModel and a TFLite file, and checks each against the agent."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tfrl
from tfrl.agents.base import Agent
from tfrl.agents.learner import Learner
from tfrl.envs import atari
from tfrl.errors import Error, ExportError, UsageError, warn
from tfrl.files import PathLike, as_path, write_json, writing
from tfrl.machine import native_output_hidden
from tfrl.run.exported import (
    DESCRIPTION,
    DESCRIPTION_FORMAT,
    FILES,
    OUTPUT,
    SIGNATURE,
    ExportedPolicy,
)
from tfrl.seeding import host_generator
from tfrl.settings.fields import checked
from tfrl.settings.tools import FORMATS, TOLERANCE, Format
from tfrl.spaces.observations import Leaves, batch_size

_RANDOM_OBSERVATIONS = 64


def export(
    agent: Agent,
    out: PathLike,
    format: Sequence[Format] | str = FORMATS,
    tolerance: float = TOLERANCE,
) -> dict[str, Any]:
    """Writes the agent's policy into the folder `out`, and returns what policy.json holds.

    A team gets a folder for each agent. Each file is loaded again and compared with the agent.
    If one differs by more than `tolerance`, nothing in `out` changes.
    """
    formats = checked("format", tuple[Format, ...], format)
    if not formats:
        raise UsageError(f"format must name at least one of {', '.join(FORMATS)}.")
    tolerance = checked("tolerance", float, tolerance, at_least=0)
    folder = as_path(out)
    agent.policy.refresh()
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as scratch:
            draft = Path(scratch)
            places, described = _folder_names(list(agent.players)), {}
            for name, player in agent.players.items():
                where = draft / places[name]
                where.mkdir(exist_ok=True)
                _convert(player, where, formats)
                files = {FILES[n]: _compare(player, where / FILES[n], tolerance) for n in formats}
                earlier = _other_files(player, folder / places[name], files)
                described[name] = _describe(agent, player, {**earlier, **files})
                write_json(where / DESCRIPTION, described[name])
            if "" not in described:
                described[""] = {**_heading(agent), **agent.task.as_json(), "folders": places}
                write_json(draft / DESCRIPTION, described[""])
            names = dict.fromkeys([*(FILES[each] for each in formats), DESCRIPTION])
            paths = [Path(place, name) for place in places.values() for name in names]
            for number, path in enumerate(dict.fromkeys([*paths, Path(DESCRIPTION)])):
                (folder / path).parent.mkdir(exist_ok=True)
                if (folder / path).is_dir():
                    shutil.move(folder / path, draft / f".old-{number}")
                (draft / path).replace(folder / path)
    return described[""]


def _folder_names(agents: list[str]) -> dict[str, str]:
    """Each agent's name, made safe for a path and distinct in any letter case."""
    names = [re.sub(r"[^\w-]", "_", agent)[:100] for agent in agents]
    if len({name.lower() for name in names}) < len(names):
        names = [f"{number}_{name}" for number, name in enumerate(names)]
    return dict(zip(agents, names, strict=True))


def _convert(agent: Learner, draft: Path, formats: Sequence[Format]) -> None:
    policy, leaves = agent.policy, agent.layout.leaves
    names = [leaf.name for leaf in leaves]

    def serve(*arrays: tf.Tensor) -> dict[str, tf.Tensor]:
        return {OUTPUT: policy.serve(dict(zip(names, arrays, strict=True)))}

    saved_model = str(draft / FILES["saved_model"])
    try:
        with native_output_hidden():
            # tf.saved_model.save does not see Keras 3 weights, and would drop them without a word.
            archive = keras.export.ExportArchive()
            archive.track(policy.network)
            if policy.encoder.normalizer:
                archive.track(policy.encoder.normalizer.variable)
            specs = [tf.TensorSpec((None, *leaf.shape), leaf.dtype, leaf.name) for leaf in leaves]
            archive.add_endpoint("serve", serve, specs)
            archive.write_out(saved_model, verbose=False)
            if "tflite" in formats:
                converter = tf.lite.TFLiteConverter.from_saved_model(saved_model, [SIGNATURE])
                (draft / FILES["tflite"]).write_bytes(converter.convert())
    except OSError:
        raise
    except Exception as error:  # the converters have many kinds, and no common base
        raise ExportError(f"The policy cannot be converted: {str(error).strip()[:600]}") from error


def _compare(agent: Learner, path: Path, tolerance: float) -> dict[str, Any]:
    obs, source = _observations(agent)
    exported = ExportedPolicy(path)
    exported.check_fits(agent.layout)
    difference = agent.policy.difference(obs, exported.act(obs))
    if not difference <= tolerance:  # NaN fails too
        raise ExportError(
            f"{path.name} differs from the agent by {difference:.3g}, and the tolerance is "
            f"{tolerance:g}. It was not kept, and any earlier export is as it was."
        )
    parts = path.rglob("*") if path.is_dir() else [path]
    return {
        "step": agent.steps,
        "bytes": sum(part.stat().st_size for part in parts if part.is_file()),
        "difference": difference,
        "tolerance": tolerance,
        "compared_on": {"observations": batch_size(obs), "source": source},
    }


def _observations(agent: Learner) -> tuple[Leaves, str]:
    if agent.sample.kept:
        return agent.sample.observations(), "training"
    return agent.layout.random(host_generator(0, "export"), _RANDOM_OBSERVATIONS), "random"


def _other_files(agent: Learner, folder: Path, written: Iterable[str]) -> dict[str, Any]:
    """The files of earlier exports that still act as this agent does."""
    files = {}
    for name in FILES.values():
        if name not in written and (folder / name).exists():
            try:
                files[name] = _compare(agent, folder / name, TOLERANCE)
            except Error:
                warn(f"{folder / name} holds another policy, so {DESCRIPTION} no longer lists it.")
    return files


def _heading(agent: Agent) -> dict[str, Any]:
    return {"format": DESCRIPTION_FORMAT, "app": agent.settings.app, "tfrl": tfrl.__version__}


def _describe(whole: Agent, agent: Learner, files: dict[str, Any]) -> dict[str, Any]:
    action, env = agent.policy.act(agent.layout.zeros(1)), agent.task.env
    wrappers: list[dict[str, Any]] = [{"name": name} for name in env.wrapper]
    if agent.task.family == "atari" and (game := atari.description(env)):
        wrappers.insert(0, game)
    if agent.task.frames > 1:
        stack = {
            "frames": agent.task.frames,
            "axis": -1,
            "images": "channels last",
            "order": "oldest first",
            "padding": 0,
        }
        wrappers.append({"name": "frame_stack", **stack})
    return {
        **_heading(whole),
        "signature": SIGNATURE,
        "inputs": {
            leaf.name: {**_tensor(leaf.shape, leaf.dtype), "path": list(leaf.path)}
            for leaf in agent.layout.leaves
        },
        "outputs": {OUTPUT: _tensor(action.shape[1:], action.dtype)},
        **agent.task.as_json(),
        "wrappers": wrappers,
        "files": files,
    }


def _tensor(shape: tuple[int, ...], dtype: np.dtype[Any]) -> dict[str, Any]:
    return {"shape": [None, *shape], "dtype": dtype.name}
