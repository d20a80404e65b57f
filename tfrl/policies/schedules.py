"""Values that change with the step."""

from tfrl.spaces.array_ops import Array, Ops


def linear(ops: Ops, start: float, end: float, step: Array, steps: Array) -> Array:
    """`start` at step 0, and `end` from `steps` on. In a graph, pass the steps as tensors."""
    return start + (end - start) * ops.minimum(step / steps, 1.0)
