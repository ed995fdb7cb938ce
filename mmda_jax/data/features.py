"""From a table's samples to encoder inputs: shift, frozen trunk, standardisation."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmda_jax.core import EncoderSpec, Input, Trunk, require
from mmda_jax.data.columns import EVERY_ROW, Column, Read, ResidentColumn, StreamedColumn, stream
from mmda_jax.data.settings import DataSettings
from mmda_jax.data.shifts import Shift, noise_folder
from mmda_jax.data.split import Split
from mmda_jax.data.statistics import Statistics, channel_statistics
from mmda_jax.data.table import Table
from mmda_jax.data.trunk_cache import TrunkCache
from mmda_jax.data.views import Views
from mmda_jax.storage import digest

RESIDENT_BYTES = 1 << 30  # A modality's inputs stay in memory up to this size.


@dataclass(frozen=True)
class ModalitySettings:
    """One modality's encoder, and its synthetic shifts by condition name."""

    encoder: EncoderSpec
    shifts: Mapping[str, Shift]


@dataclass(frozen=True, eq=False)
class Features:
    """The encoder inputs of every row of a split. It holds no labels.

    Attributes:
        entries: Per modality, each row's entry in the column. Rows share an entry where they
            show the same sample under the same condition of that modality.
        conditions: Shape [rows, modalities].
        present: The same shape, False where a row lacks a modality. None if none does.
        statistics: Those that standardised the inputs, for the modalities that are.
        trunks: A hash of the trunks and their weights.
        corruptions: A hash of the shifts, the files they read included.
    """

    columns: Mapping[str, Column]
    entries: Mapping[str, np.ndarray]
    conditions: np.ndarray
    present: np.ndarray | None
    statistics: Mapping[str, Statistics]
    trunks: str
    corruptions: str

    def take(self, rows: np.ndarray, share: slice = EVERY_ROW) -> dict[str, Input]:
        """The inputs of `rows[share]`, padded as those of all `rows` are."""
        inputs = {}
        for m, (name, column) in enumerate(self.columns.items()):
            present: Any = None if self.present is None else self.present[rows[share], m]
            inputs[name] = column.take(self.entries[name][rows], share)._replace(present=present)
        return inputs


def build_features(
    table: Table,
    split: Split,
    settings: Mapping[str, ModalitySettings],
    data: DataSettings,
    seed: int,
    cache: Path,
    statistics: Mapping[str, Statistics] | None = None,
) -> Features:
    """Prepares each sample once per condition.

    Statistics come from the labelled rows alone, unless those of a trained model are given.
    """
    seed, root = seed if data.shifts_follow_seed else 0, noise_folder(data)
    views = {
        modality.name: Views(table, split, m, settings[modality.name].shifts, seed, root)
        for m, modality in enumerate(split.sources.modalities)
    }
    trunks = {name: settings[name].encoder.trunk() for name in views}
    columns, statistics = {}, dict(statistics or {})
    for name, view in views.items():
        read, lengths, resident = _reader(view, trunks[name], cache if data.cache_trunks else None)
        if settings[name].encoder.standardise and name not in statistics:
            statistics[name] = channel_statistics(stream(read, view.source))
        columns[name] = _column(read, lengths, resident, statistics.get(name))
    present = np.stack([view.present for view in views.values()], 1)
    return Features(
        columns,
        {name: view.entry_of_row for name, view in views.items()},
        split.conditions,
        None if present.all() else present,
        statistics,
        digest([trunk and trunk.fingerprint for trunk in trunks.values()]),
        digest([view.hashes for view in views.values()]),
    )


def _reader(views: Views, trunk: Trunk | None, cache: Path | None) -> tuple[Read, np.ndarray, bool]:
    """A way to read entries, their lengths along axis 0, and whether they are in memory."""

    def compute(some: np.ndarray) -> list[np.ndarray]:
        samples = [views(i) for i in some]
        return trunk(samples) if trunk else [np.asarray(x, np.float32) for x in samples]

    read: Read = compute
    entries = np.arange(len(views))
    if trunk is None:
        require(
            views.layout.kind in ("series", "vector"),
            f"{views.name} holds {views.layout.kind}, but its encoder reads series or vectors.",
        )
    elif cache is None:
        sizes = np.array([trunk.output_bytes(views(i)) for i in range(len(views))])
        return read, sizes // read(entries[:1])[0][0].nbytes, False
    else:
        stored = TrunkCache(cache, trunk, [views.key(i) for i in range(len(views))])
        stored.fill(views.name, views)
        read = stored.read
    held: list[np.ndarray] = []
    lengths, size = [], 0
    for array in stream(read, entries):
        lengths.append(len(array))
        size += array.nbytes
        held.append(np.array(array)) if size <= RESIDENT_BYTES else held.clear()
    return (lambda some: [held[i] for i in some]) if held else read, np.array(lengths), bool(held)


def _column(read: Read, lengths: np.ndarray, resident: bool, scale: Statistics | None) -> Column:
    entries, ragged = np.arange(len(lengths)), np.ptp(lengths) > 0
    if resident and not ragged:
        values = np.stack(read(entries))
        return ResidentColumn(scale.standardise(values) if scale else values)

    def scaled(some: np.ndarray) -> list[np.ndarray]:
        return [scale.standardise(x) if scale else x for x in read(some)]

    steps, *step = read(entries[:1])[0].shape
    return StreamedColumn(scaled, (None if ragged else steps, *step), lengths if ragged else None)
