"""bfloat16 for the hidden layers while they learn. Weights, acting and exports stay in float32."""

import contextlib
from collections.abc import Iterator, Sequence

import keras

_PRODUCTS = (keras.layers.Dense, keras.layers.Conv2D)


def hidden_products(layers: Sequence[keras.Layer]) -> list[keras.Layer]:
    """A model's last layer is left out: 8 bits of a value would drown its TD error."""
    last = {id(each.layers[-1]) for each in layers if isinstance(each, keras.Model) and each.layers}
    return [each for each in layers if type(each) in _PRODUCTS and id(each) not in last]


@contextlib.contextmanager
def mixed_precision(layers: Sequence[keras.Layer]) -> Iterator[None]:
    hidden = hidden_products(layers)
    before = [layer.dtype_policy for layer in hidden]
    for layer in hidden:
        layer.dtype_policy = "mixed_bfloat16"
    try:
        yield
    finally:
        for layer, policy in zip(hidden, before, strict=True):
            layer.dtype_policy = policy
