"""The frozen front of a pretrained encoder."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from mmda_jax.core import Input, Sample
from mmda_jax.models.pretrained.files import content_hash
from mmda_jax.models.pretrained.network import Cut
from mmda_jax.models.pretrained.stage import Stage
from mmda_jax.ops.masked import length_mask, masked_mean

POOLS = {"mean": (np.mean,), "mean_std": (np.mean, np.std)}


class FrozenTrunk:
    """Preprocessing, frozen stages and optional pooling. Nothing is read until it is needed.

    Args:
        source: Finds the weight file or folder.
        cut: Describes the network.
        settings: Everything besides the files that the outputs depend on.
        pool: A key of `POOLS` to reduce each sample to a vector, or None to keep its steps.
    """

    def __init__(
        self,
        source: Callable[[], Path],
        cut: Callable[[], Cut],
        settings: Mapping[str, object],
        pool: str | None,
    ) -> None:
        self._source, self._make_cut, self._settings, self._pool = source, cut, settings, pool

    @cached_property
    def fingerprint(self) -> str:
        facts = [content_hash(self._source()), self._settings, self._pool]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    def output_bytes(self, sample: Sample) -> int:
        if self._pool:
            return len(POOLS[self._pool]) * self._step_bytes
        return self._steps_out(self._cut.network.preprocess.steps(sample)) * self._step_bytes

    def __call__(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        network = self._cut.network
        arrays = [network.preprocess(sample) for sample in samples]
        if arrays and self._cut.frozen:
            arrays = self._encode_frames(arrays) if network.per_frame else self._encode(arrays)
        if self._pool:
            return [np.concatenate([f(x, axis=0) for f in POOLS[self._pool]]) for x in arrays]
        return arrays

    def preprocess(self, sample: Sample) -> np.ndarray:
        return self._cut.network.preprocess(sample)

    def apply(self, x: Input) -> Input:
        rows, steps, *step = x.values.shape
        per_frame = self._cut.network.per_frame
        y = Input(x.values.reshape(-1, *step)) if per_frame else x
        with jax.ensure_compile_time_eval():  # The weights may not be loaded yet.
            stages = self._stages
        for stage in stages:
            y = stage(y)
        if per_frame:
            y = Input(y.values.reshape(rows, steps, *y.values.shape[1:]), x.lengths)
        if not self._pool:
            return y
        real = length_mask(y.lengths, y.values.shape[1])
        mean = masked_mean(y.values, real, axis=1)
        deviation = jnp.sqrt(masked_mean((y.values - mean[:, None]) ** 2, real, axis=1))
        return Input(jnp.concatenate([mean, deviation][: len(POOLS[self._pool])], 1))

    @cached_property
    def _cut(self) -> Cut:
        return self._make_cut()

    @cached_property
    def _stages(self) -> list[Stage]:
        return [self._cut.network.file.load(part) for part in self._cut.frozen]

    @cached_property
    def _abstract_stages(self) -> list[Stage]:
        return [part.abstract() for part in self._cut.frozen]

    @cached_property
    def _step_bytes(self) -> int:
        network = self._cut.network
        blank = network.preprocess.blank
        x = Input(blank if network.per_frame else blank[None])  # type: ignore[arg-type]
        for stage in self._abstract_stages:
            x = jax.eval_shape(_run, stage, x)
        return math.prod(x.values.shape[1 if network.per_frame else 2 :]) * x.values.dtype.itemsize

    def _steps_out(self, steps: int) -> int:
        for stage in self._abstract_stages:
            steps = stage.steps(steps)
        return steps

    def _batch_steps(self) -> int:
        return self._cut.network.batch_steps * (1 if jax.default_backend() == "cpu" else 32)

    def _bucket(self, steps: int) -> int:
        """`steps` rounded up to one of 16 sizes per octave on a CPU, or 4 where padding is cheap.

        Short sequences get fewer sizes, since each is compiled and many of them fill a batch.
        """
        per_octave = 16 if jax.default_backend() == "cpu" else 4
        octave = 2 ** (steps.bit_length() - 1)
        unit = max(octave // per_octave, self._cut.network.batch_steps // 32, 8)
        return -(-steps // unit) * unit

    def _forward(self, values: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        x = jax.device_put(Input(values, lengths))  # type: ignore[arg-type]
        for stage in self._stages:
            x = _run(stage, x)
        return np.asarray(x.values)

    def _encode(self, sequences: list[np.ndarray]) -> list[np.ndarray]:
        """Runs each sequence in the one batch shape of its length bucket.

        An output so has the same bits, whichever other samples were asked for with it.
        """
        waiting = sorted(range(len(sequences)), key=lambda i: -len(sequences[i]))
        outputs = {}
        while waiting:
            longest = sequences[waiting[0]]
            steps = self._bucket(len(longest))
            rows = max(self._batch_steps() // steps, 1)
            batch = [i for i in waiting[:rows] if self._bucket(len(sequences[i])) == steps]
            waiting = waiting[len(batch) :]
            values = np.zeros((rows, steps, *longest.shape[1:]), longest.dtype)
            lengths = np.full(rows, steps, np.int32)
            for row, i in enumerate(batch):
                lengths[row] = len(sequences[i])
                values[row, : lengths[row]] = sequences[i]
            for i, output in zip(batch, self._forward(values, lengths), strict=False):
                outputs[i] = output[: self._steps_out(len(sequences[i]))].copy()
        return [outputs[i] for i in range(len(sequences))]

    def _encode_frames(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        """Runs the frames of all clips in batches of one fixed shape."""
        rows = self._batch_steps()
        ends = np.cumsum([len(clip) for clip in clips])
        filler = np.zeros((-ends[-1] % rows, *clips[0].shape[1:]), clips[0].dtype)
        batches = np.concatenate([*clips, filler]).reshape(-1, rows, *filler.shape[1:])
        return np.split(np.concatenate([self._forward(batch) for batch in batches]), ends)[:-1]


@jax.jit
def _run(stage: Stage, x: Input) -> Input:
    """Jitted stage by stage, so that all the blocks of a network share one compilation."""
    return stage(x)
