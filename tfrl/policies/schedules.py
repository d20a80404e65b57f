"""Values that change with the step."""

from tfrl.spaces import array_ops
from tfrl.spaces.array_ops import Array, Ops


def linear(ops: Ops, start: float, end: float, step: Array, steps: Array) -> Array:
    """`start` at step 0, and `end` from `steps` on. In a graph, pass the steps as tensors."""
    least = min if ops is array_ops else ops.minimum  # NumPy is slow on single numbers
    return start + (end - start) * least(step / steps, 1.0)
