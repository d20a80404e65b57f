"""Plays exports with only their policy.json to go by, and prints the actions of each file.

Its argument is a JSON file of [folder, raw observations] pairs.
"""

import functools
import json
import operator
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter


def opened(path):
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        return lambda **inputs: {"action": session.run(["action"], inputs)[0]}
    if path.suffix == ".tflite":
        return Interpreter(str(path)).get_signature_runner("serving_default")
    model = tf.saved_model.load(path)
    return lambda **inputs: model.signatures["serving_default"](**inputs)


def actions(folder, observations):
    described = json.loads((folder / "policy.json").read_text())
    inputs = {
        name: np.array(
            [functools.reduce(operator.getitem, facts["path"], each) for each in observations],
            facts["dtype"],
        )
        for name, facts in reversed(described["inputs"].items())
    }
    found = {}
    for name in described["files"]:
        act = opened(folder / name)
        batches = [{k: x[rows] for k, x in inputs.items()} for rows in (slice(1), slice(1, None))]
        found[name] = np.concatenate([act(**batch)["action"] for batch in batches]).tolist()
    return found


if __name__ == "__main__":
    sys.modules["tfrl"] = None
    asked = json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps([actions(Path(folder), observations) for folder, observations in asked]))
