"""How the rate of an update's arithmetic compares with that of a large matrix product."""

import math
import time
from typing import Any

import numpy as np

# For the acting network, then for a critic: the passes over a batch in one update, and how many of
# those are trained. Going back to the inputs is a pass, and so is going back to the weights.
_PASSES = {
    "ddpg": ((4, 1), (6, 1)),
    "td3": ((2.5, 0.5), (9, 2)),
    "sac": ((4, 1), (12, 2)),
    "dqn": ((4, 1),),
    "ppo": ((3, 1), (3, 1)),
}
_SIDE = 1024


def operations_in_update(agent: Any) -> float:
    """The multiplications and additions of the dense and convolution layers."""
    critic = getattr(agent, "critic", None)
    networks = [agent.policy.network, getattr(critic, "networks", [critic])[0]]
    total = 0.0
    for network, (passes, trained) in zip(networks, _PASSES[agent.settings.app], strict=False):
        products = [
            math.prod(layer.kernel.shape) * math.prod(layer.output.shape[1:-1])
            for layer in network.layers
            if hasattr(layer, "kernel")
        ]
        total += passes * sum(products) - trained * products[0]  # the inputs need no gradient
    return 2 * total * agent.settings.batch_size


def peak_operations() -> float:
    """A second's, in NumPy's best of five large float32 products. XLA's kernels can beat it."""
    matrix, seconds = np.ones((_SIDE, _SIDE), np.float32), []
    for _ in range(5):
        start = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - start)
    return 2 * _SIDE**3 / min(seconds)
