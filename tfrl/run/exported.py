"""Opens an export and acts with it, as a program without tfrl would."""

from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tfrl.errors import StorageError, UsageError
from tfrl.files import read_json
from tfrl.machine import native_output_hidden
from tfrl.spaces.observations import Leaves, ObservationLayout
from tfrl.spaces.task import Task

SIGNATURE = "serving_default"
OUTPUT = "action"
DESCRIPTION = "policy.json"
DESCRIPTION_FORMAT = 1
FILES = {"saved_model": "saved_model", "tflite": "policy.tflite"}


class ExportedPolicy:
    """A `.tflite` file or a SavedModel folder, whose inputs are bound by name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise StorageError(f"There is no policy at {path}.")
        try:
            with native_output_hidden():
                self._inputs = self._open_saved_model() if path.is_dir() else self._open_tflite()
        except Exception as error:  # each reader has errors of its own
            raise StorageError(
                f"{path} is not a SavedModel folder or a .tflite file of a policy: {error}"
            ) from error

    def check_fits(self, layout: ObservationLayout) -> None:
        given = {leaf.name: (leaf.dtype.name, leaf.shape) for leaf in layout.leaves}
        if given != self._inputs:
            raise UsageError(
                f"{self.path} takes {self._inputs}, and the environment gives {given}."
            )

    def check_fits_task(self, task: Task, described: Task | None) -> None:
        """By the policy.json that came with it, if one did, and by its own inputs and output."""
        if described:
            described.check_fits(task)
        layout = ObservationLayout(task.observation_space)
        self.check_fits(layout)
        action, space = self.act(layout.zeros(1)), task.action_space
        is_float = np.dtype(space.dtype).kind == "f"
        if action.shape[1:] != space.shape or (action.dtype.kind == "f") != is_float:
            raise UsageError(
                f"{self.path} gives {action.dtype} actions of shape {action.shape[1:]}, "
                f"not {space}."
            )

    def act(self, obs: Leaves) -> np.ndarray:
        return np.asarray(self._signature(**obs)[OUTPUT])

    def _open_tflite(self) -> dict[str, Any]:
        interpreter = Interpreter(model_content=self.path.read_bytes())
        interpreter.allocate_tensors()
        self._signature = interpreter.get_signature_runner(SIGNATURE)
        return {
            name: (np.dtype(details["dtype"]).name, tuple(details["shape"][1:].tolist()))
            for name, details in self._signature.get_input_details().items()
        }

    def _open_saved_model(self) -> dict[str, Any]:
        import tensorflow as tf  # a .tflite file plays without it

        self._model = tf.saved_model.load(str(self.path))
        self._signature = self._model.signatures[SIGNATURE]
        specs = self._signature.structured_input_signature[1].items()
        return {name: (spec.dtype.name, tuple(spec.shape[1:])) for name, spec in specs}


def open_export(path: Path) -> tuple[ExportedPolicy, Task | None]:
    """The policy at `path`, or the first in that export folder, and its task if that is known."""
    if (path / DESCRIPTION).is_file():
        if "files" not in (described := read_json(path / DESCRIPTION, DESCRIPTION_FORMAT)):
            raise UsageError(f"{path} holds a team. Name the folder of one of its agents.")
        listed = (path / name for name in FILES.values() if name in described["files"])
        path = next(filter(Path.exists, listed), path)
    beside = path.absolute().parent / DESCRIPTION
    task = Task.from_json(read_json(beside, DESCRIPTION_FORMAT)) if beside.is_file() else None
    return ExportedPolicy(path), task
