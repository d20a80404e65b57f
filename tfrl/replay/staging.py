"""Rows wait on the host, because a call into TensorFlow costs more than many rows do."""

from collections.abc import Sequence

import numpy as np

from tfrl.replay.ledger import SCRATCH_EPISODE, Ledger
from tfrl.replay.schema import Schema

# XLA turns a scatter of one row into an update that it cannot always do in place, and then copies
# the whole buffer on every call.
SMALLEST_BLOCK = 2


class Staging:
    def __init__(self, schema: Schema, ledger: Ledger, rows: int, length: int, size: int) -> None:
        self.block_rows = max(rows, SMALLEST_BLOCK)
        # No more than an environment's part of the ring, so that no row is written twice at once.
        self._limit = min(rows, length)
        self._ledger = ledger
        fields = [*schema.fields, *schema.observations]
        self._flat = [np.zeros((self.block_rows, field.width), field.dtype) for field in fields]
        self._shaped = [
            flat.reshape(self.block_rows, *field.shape)
            for flat, field in zip(self._flat, fields, strict=True)
        ]
        self._obs = self._flat[: len(schema.observations)]
        self._next_obs = self._flat[len(schema.fields) :]
        self._padding = (size, SCRATCH_EPISODE, 0, 0, SCRATCH_EPISODE)
        self.clear()

    def clear(self) -> None:
        self._places: list[list[int]] = []
        self._closer: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self._places)

    @property
    def room(self) -> int:
        return self._limit - len(self._places)

    def append(
        self,
        envs: Sequence[int],
        arrays: Sequence[np.ndarray],
        terminated: Sequence[bool],
        truncated: Sequence[bool],
    ) -> None:
        """Copies in a row for each of `envs`: the schema's fields, then the next observation."""
        start = len(self._places)
        for staged, values in zip(self._shaped, arrays, strict=True):
            staged[start : start + len(envs)] = values
        for number, env in enumerate(envs):
            obs = b"".join([part[start + number].tobytes() for part in self._obs])
            next_obs = b"".join([part[start + number].tobytes() for part in self._next_obs])
            ended = terminated[number] or truncated[number]
            row, slot, position = self._ledger.append(env, obs, next_obs, ended)
            place = [row, slot, position, terminated[number], slot]
            # Of an episode's staged rows, only the newest writes to the episode table.
            if slot in self._closer:
                self._closer[slot][-1] = SCRATCH_EPISODE
            self._closer[slot] = place
            self._places.append(place)

    def take(self, rows: int) -> list[np.ndarray]:
        """Empties the stage into the arrays of a `Block`, padded to `rows` rows."""
        places = np.empty((rows, len(self._padding)), np.int32)
        places[len(self._places) :] = self._padding
        if self._places:
            places[: len(self._places)] = self._places
        self.clear()
        spans = np.array(self._ledger.drawable(), np.int32)
        return [places, spans, *(flat[:rows] for flat in self._flat)]
