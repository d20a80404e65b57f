"""The shapes of images and of their stacks, which environments, replay and policies share."""

SMALLEST_IMAGE = 8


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
