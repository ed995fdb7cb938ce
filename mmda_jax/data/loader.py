"""Reads the rows that a plan chose, a whole batch at a time, ahead of the step."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import grain
import jax
import numpy as np

from mmda_jax.core import Batch, Draw, Stream
from mmda_jax.data.features import Features


def prefetch(read: Callable[[int], Any], steps: range) -> Iterable[Any]:
    """`read(step)` for each step, in order, computed a few steps ahead on another thread."""
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)
    return grain.MapDataset.source(steps).map(read).to_iter_dataset(options)


def read_batch(features: Features, plan: Mapping[str, Draw], step: int) -> Batch:
    """One step's streams, joined in the plan's order."""
    streams, start = {}, 0
    draws = jax.tree.map(lambda array: array[step], dict(plan))
    for name in plan:
        rows, domain, labels, mask = draws[name]
        conditions: Any = features.conditions[rows]
        streams[name] = Stream(start, start + len(rows), conditions, domain, labels, mask)
        start += len(rows)
    return Batch(features.take(np.concatenate([draws[name].rows for name in plan])), streams)
