"""Reads the rows that a plan chose, a whole batch at a time, ahead of the step."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import grain
import numpy as np

from mmda_jax.core import Batch, Draw, Stream
from mmda_jax.data.columns import EVERY_ROW
from mmda_jax.data.features import Features


def prefetch(read: Callable[[int], Any], steps: range) -> Iterable[Any]:
    """`read(step)` for each step, in order, computed a few steps ahead on another thread."""
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)
    # grain names a `partial` by printing its arguments, which for a plan takes as long as a step.
    return grain.MapDataset.source(steps).map(lambda step: read(step)).to_iter_dataset(options)


def read_batch(
    features: Features, plan: Mapping[str, Draw], step: int, share: slice = EVERY_ROW
) -> Batch:
    """One step's streams, joined in the plan's order. Only the inputs in `share` are read."""
    streams, start = {}, 0
    for name, draw in plan.items():
        rows, domain, labels, mask = (None if x is None else x[step] for x in draw)
        present = None if features.present is None else features.present[rows]
        known: Any = (features.conditions[rows], domain, labels, mask, present)
        streams[name] = Stream(start, start + draw.rows.shape[1], *known)
        start = streams[name].stop
    rows = np.concatenate([draw.rows[step] for draw in plan.values()])
    return Batch(features.take(rows, share), streams)
