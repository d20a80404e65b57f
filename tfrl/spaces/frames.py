"""How frames are stacked. The environment wrapper and the replay buffer both follow this."""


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
