"""The shapes of images and of their stacks, which environments, replay and policies share."""

import numpy as np

SMALLEST_IMAGE = 8
_SMALLEST_SHOWN = 80


def is_channel_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] < min(shape[1:]) and min(shape[1:]) >= SMALLEST_IMAGE


def with_channels(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A frame's shape with the last axis that frames are joined along.

    A scalar gets one, and so does a matrix of several columns, which is a grey image.
    """
    return (*shape, 1) if not shape or (len(shape) == 2 and shape[1] > 1) else shape


def stacked_shape(shape: tuple[int, ...], frames: int) -> tuple[int, ...]:
    if frames == 1:
        return shape
    *others, channels = with_channels(shape)
    return (*others, channels * frames)


def contact_sheet(frames: np.ndarray) -> np.ndarray:
    """Rows and columns of frames as one picture. Channels that are not colours become greys."""
    channels = frames.shape[-1]
    if channels != 3:
        frames = (frames * np.arange(1, channels + 1) / channels).max(-1)
    zoom = -(-_SMALLEST_SHOWN // frames.shape[2])
    frames = frames.clip(0, 1).repeat(zoom, 2).repeat(zoom, 3)
    borders = [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)][: frames.ndim]
    return np.vstack([np.hstack(list(row)) for row in np.pad(frames, borders, constant_values=1)])
