"""Tells an environment that was written for the old gym package by the way that it fails."""

import re

from tfrl.errors import UsageError

OLD_GYM = (
    "This environment is written for the old gym package. tfrl needs Gymnasium's interface: import "
    "gymnasium as gym, return (observation, info) from reset(*, seed, options), and return "
    "(observation, reward, terminated, truncated, info) from step."
)
_SIGNS = re.compile(
    r"expected 5, got 4|reset\(\) got an unexpected keyword argument '(seed|options)'"
)


def refuse_if_old(error: Exception) -> None:
    if _SIGNS.search(str(error)):
        raise UsageError(OLD_GYM) from error
