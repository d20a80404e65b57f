"""A buffer whose columns are known: rows in, batches out.

`ReplayBuffer` wraps this for users. Agents use it directly, so that writing rows, drawing and
learning can share one compiled call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.compiling import Compiled, Mode, filled, reshaped
from tfrl.errors import UsageError
from tfrl.random_stream import RandomStream
from tfrl.replay.batch import Batch
from tfrl.replay.hindsight import Hindsight, Relabeller
from tfrl.replay.ledger import Ledger
from tfrl.replay.memory import check_fits
from tfrl.replay.ring import Ring, put, ring_bytes
from tfrl.replay.samplers import Sampler
from tfrl.replay.schema import REWARD, Schema, nest
from tfrl.replay.staging import Staging
from tfrl.replay.windows import Windows, keep
from tfrl.settings.fields import Settings, setting
from tfrl.spaces.frames import stacked_shape
from tfrl.state import Stateful

_STAGED_ROWS = 256
_STAGED_BYTES = 4 << 20
_SMALL_BLOCK = 8
_ROWS_AT_ONCE = 1 << 16
_NONE = np.zeros(0, np.float32)


@dataclass(frozen=True)
class Shape(Settings):
    """The arguments of a buffer that say how rows are kept and read."""

    capacity: int = setting(1, "", at_least=1)
    n_step: int = setting(1, "", at_least=1, at_most=1000)
    gamma: float = setting(0.99, "", at_least=0, at_most=1)
    sequence_length: int | None = setting(None, "", at_least=1, at_most=100_000)
    frame_stack: int = setting(1, "", at_least=1, at_most=64)
    num_envs: int | None = setting(None, "", at_least=1)

    @property
    def envs(self) -> int:
        return self.num_envs or 1

    @property
    def length(self) -> int:
        """The rows that each environment keeps."""
        return self.capacity // self.envs

    def check(self) -> None:
        if self.length < self.frame_stack:
            raise UsageError(
                f"The replay capacity must hold a whole observation for each environment: at "
                f"least {self.envs * self.frame_stack} rows, not {self.capacity}."
            )


class Store(Stateful):
    saved = ("ledger", "contents", "chances", "sampler", "random")

    def __init__(
        self,
        schema: Schema,
        shape: Shape,
        sampler: Sampler,
        hindsight: Hindsight | None,
        seed: int,
        mode: Mode = "xla",
        staged_rows: int = _STAGED_ROWS,
    ) -> None:
        self.schema, self.shape, self.sampler = schema, shape, sampler
        check_fits(shape.capacity, ring_bytes(schema, shape.capacity))
        self.relabeller = Relabeller(hindsight, schema) if hindsight else None
        self.ring = Ring(schema, shape.envs, shape.length)
        self.ledger = Ledger(shape.envs, shape.length, shape.frame_stack)
        self.staged_rows = min(staged_rows, max(1, _STAGED_BYTES // schema.row_size))
        self._staging = Staging(schema, self.ledger, self.staged_rows, shape.length, self.ring.size)
        self.random = RandomStream(seed, "replay")
        sampler.build(self.ring)
        self.chances = _NONE
        self._write = Compiled(self.write, mode)

    def __len__(self) -> int:
        return sum(min(count, self.ring.length) for count in self.ledger.counts)

    @property
    def rewards_on_host(self) -> bool:
        """Whether a draw calls NumPy code, which XLA cannot hold."""
        return self.relabeller is not None and self.relabeller.on_host

    def stage(
        self,
        envs: Sequence[int],
        arrays: Sequence[Any],
        terminated: Sequence[bool],
        truncated: Sequence[bool],
    ) -> None:
        """Adds a row for each of `envs`: the schema's fields, then the next observation."""
        if len(envs) <= self._staging.room:
            self._staging.append(envs, arrays, terminated, truncated)
            return
        start = 0
        while start < len(envs):
            if not self._staging.room:
                self.flush()
            part = slice(start, start + self._staging.room)
            parts = [array[part] for array in arrays]
            self._staging.append(envs[part], parts, terminated[part], truncated[part])
            start = part.stop

    def flush(self) -> None:
        if staged := len(self._staging):
            self._write(*self.take_block(small=staged <= _SMALL_BLOCK))

    def take_block(self, small: bool = False) -> list[np.ndarray]:
        """The staged rows, which the caller must now pass to `write`."""
        self.ring.reserve(self.ledger.slots)
        rows = self._staging.block_rows
        return self._staging.take(min(rows, _SMALL_BLOCK) if small else rows)

    def write(self, *tensors: tf.Tensor) -> None:
        block, ring = self._staging.unpack(*tensors), self.ring
        ring.write(block)
        index, reward = block.row, block.reward
        if self.shape.frame_stack > 1:
            # The rows just before the oldest drawable one may have lost their history.
            oldest = tf.range(ring.num_envs) * ring.length + block.spans[:, 0]
            before = ring.shifted(oldest[:, None], -tf.range(1, self.shape.frame_stack))
            before = tf.reshape(before, [-1])
            retired = tf.where(ring.is_drawable(before), ring.size, before)
            index = tf.concat([index, retired], 0)
            reward = tf.concat([reward, tf.zeros(retired.shape)], 0)
        self.sampler.admit(index, reward)

    def draw(
        self, batch_size: int, batches: int | None = None, used: tf.Tensor | None = None
    ) -> Batch:
        """A batch, or `batches` of them, of which the caller may use only the first `used`."""
        shape, draws = self.shape, batches or 1
        width = self.sampler.words + (self.relabeller.words if self.relabeller else 0)
        words = self.random.words(draws, batch_size * width, used)
        words = tf.unstack(reshaped(words, (draws * batch_size, width)), axis=1)
        index, weight = self.sampler.choose(words[: self.sampler.words], batch_size)
        windows = Windows.at(self.ring, index)
        if self.relabeller:
            windows = self.relabeller.relabel(windows, words[self.sampler.words :])
        leading = (batch_size,) if batches is None else (batches, batch_size)
        index, weight = reshaped(index, leading), reshaped(weight, leading)
        if shape.sequence_length is None:
            return Batch(**self._read(windows, None, leading), index=index, weight=weight)
        windows, mask = windows.unrolled(shape.sequence_length)
        fields = self._read(windows, mask, (*leading, shape.sequence_length))
        return Batch(**fields, index=index, weight=weight)

    def _read(
        self, windows: Windows, mask: tf.Tensor | None, leading: tuple[int, ...]
    ) -> dict[str, Any]:
        def finished(rows: tf.Tensor, shape: tuple[int, ...] = ()) -> tf.Tensor:
            return reshaped(rows if mask is None else keep(mask, rows), leading + shape)

        rewards = windows.rewards(self.shape.n_step)
        if self.relabeller:
            rewards = self.relabeller.rewards(windows, rewards)
        steps, reward, terminated, discount = windows.summed(rewards, self.shape.gamma)
        values: dict[tuple[str, ...], tf.Tensor] = {
            ("reward",): finished(reward),
            ("terminated",): finished(terminated),
            ("discount",): finished(discount),
            ("mask",): filled(leading, True, tf.bool) if mask is None else reshaped(mask, leading),
        }
        frames = self.shape.frame_stack
        for field in self.schema.fields:
            if field in self.schema.observations:
                stacked = stacked_shape(field.shape, frames)
                values[field.path] = finished(windows.stack(field, None, frames), stacked)
                following = windows.stack(field, steps, frames)
                values["next_obs", *field.path[1:]] = finished(following, stacked)
            elif field != REWARD:
                values[field.path] = finished(windows.column(field.path), field.shape)
        return {"extras": {}, **nest(values)}

    def clear(self) -> None:
        self._staging.clear()
        self.ledger.clear()
        self.sampler.clear()
        self._publish_spans()

    @property
    def contents(self) -> dict[str, Any]:
        return self.ring.contents(self.ledger.used(), self.ledger.slots)

    def before_capture(self) -> None:
        self.flush()
        chances = [self.sampler.chances(index) for index in self._used_rows()]
        self.chances = np.concatenate([_NONE, *chances])

    def after_restore(self) -> None:
        """Rebuilds the links and the sampler's trees, which a file does not hold."""
        self._staging.clear()
        self._publish_spans()
        self.sampler.forget_rows()
        put(self.ring.links, self.ledger.used(), self.ledger.history)
        start = 0
        for index in self._used_rows():
            self.sampler.admit(index, tf.gather(self.ring.columns[REWARD.path], index)[:, 0])
            self.sampler.set_chances(index, self.chances[start : start + len(index)])
            start += len(index)

    def _used_rows(self) -> Iterator[tf.Tensor]:
        used = self.ledger.used()
        for start in range(0, len(used), _ROWS_AT_ONCE):
            yield tf.constant(used[start : start + _ROWS_AT_ONCE])

    def _publish_spans(self) -> None:
        self.ring.spans.assign(self.ledger.drawable())
