"""From a table's samples to encoder inputs: shift, frozen trunk, standardisation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmda_jax.core import EncoderSpec, Input, Sample, Trunk, UserError, require
from mmda_jax.data.columns import Column, Read, ResidentColumn, StreamedColumn, stream
from mmda_jax.data.protocols import DataSettings, Split
from mmda_jax.data.shifts import Corruption, Shift
from mmda_jax.data.statistics import channel_statistics
from mmda_jax.data.table import Table
from mmda_jax.data.trunk_cache import TrunkCache
from mmda_jax.storage import digest, generator

RESIDENT_BYTES = 1 << 30  # A modality's inputs stay in memory up to this size.


@dataclass(frozen=True)
class ModalitySettings:
    """One modality's encoder, and its shifts by condition name."""

    encoder: EncoderSpec
    shifts: Mapping[str, Shift]


@dataclass(frozen=True, eq=False)
class Features:
    """The encoder inputs of every row of a split. It holds no labels.

    Attributes:
        entries: Per modality, each row's entry in the column. Rows share an entry where they
            show the same sample under the same condition of that modality.
        conditions: Shape [rows, modalities].
        trunks: A hash of the trunks and their weights.
        corruptions: A hash of the shifts, the files they read included.
    """

    columns: Mapping[str, Column]
    entries: Mapping[str, np.ndarray]
    conditions: np.ndarray
    trunks: str
    corruptions: str

    def take(self, rows: np.ndarray) -> dict[str, Input]:
        return {m: column.take(self.entries[m][rows]) for m, column in self.columns.items()}


class _Views:
    """One modality's distinct (sample, condition) pairs in a split, shifted on access."""

    def __init__(
        self, table: Table, split: Split, m: int, shifts: Mapping[str, Shift], seed: int, root: Path
    ) -> None:
        self.table, self.seed = table, seed
        self.name, conditions = split.sources.modalities[m]
        pairs = split.samples * len(conditions) + split.conditions[:, m]
        pairs, self.entry_of_row = np.unique(pairs, return_inverse=True)
        self.samples, self.conditions = np.divmod(pairs, len(conditions))
        self.source = self.entry_of_row[np.concatenate([d.rows for d in split.sources.domains])]
        self.corruptions: list[Corruption] = []
        for condition in conditions[1:]:
            try:
                self.corruptions.append(shifts[condition].corruption(map(self, self.source), root))
            except UserError as error:
                raise UserError(f"modalities.{self.name}.shifts.{condition}: {error}") from error
        self.hashes = [digest(corruption) for corruption in self.corruptions]

    def __len__(self) -> int:
        return len(self.samples)

    def __call__(self, entry: int) -> Any:
        index, condition = self.samples[entry], self.conditions[entry]
        sample: Sample = self.table.modalities[self.name][index]
        if isinstance(sample, np.ndarray) and not (sample.size and np.isfinite(sample).all()):
            raise UserError(
                f"The {self.name} of sample {self.table.ids[index]} is empty or holds NaN or "
                "infinity. Repair the sample or leave it out."
            )
        if condition == 0:
            return sample
        return self.corruptions[condition - 1](sample, generator(*self._randomness(entry)))

    def key(self, entry: int) -> str:
        """A hash of all that the shifted sample depends on."""
        content = self.table.digests[self.name][self.samples[entry]]
        return digest(content, self._randomness(entry) if self.conditions[entry] else None)

    def _randomness(self, entry: int) -> tuple[object, ...]:
        identity = self.table.ids[self.samples[entry]]
        return self.seed, identity, self.name, self.hashes[self.conditions[entry] - 1]


def build_features(
    table: Table,
    split: Split,
    settings: Mapping[str, ModalitySettings],
    data: DataSettings,
    seed: int,
    cache: Path,
) -> Features:
    """Prepares each sample once per condition. Statistics come from the labelled rows alone."""
    seed, root = seed if data.shifts_follow_seed else 0, Path(data.root).expanduser()
    folder = cache if data.cache_trunks else None
    views = {
        modality.name: _Views(table, split, m, settings[modality.name].shifts, seed, root)
        for m, modality in enumerate(split.sources.modalities)
    }
    encoders = {name: settings[name].encoder for name in views}
    trunks = {name: encoder.trunk() for name, encoder in encoders.items()}
    fingerprints = digest([trunk and trunk.fingerprint for trunk in trunks.values()])
    return Features(
        {m: _column(views[m], trunks[m], encoders[m].standardise, folder) for m in views},
        {name: view.entry_of_row for name, view in views.items()},
        split.conditions,
        fingerprints,
        digest([view.hashes for view in views.values()]),
    )


def _column(views: _Views, trunk: Trunk | None, standardise: bool, cache: Path | None) -> Column:
    entries = np.arange(len(views))
    read: Read
    if trunk is None:
        samples = views.table.modalities[views.name]
        require(
            isinstance(samples[0], np.ndarray),
            f"{views.name} holds audio or text, which needs a pretrained encoder.",
        )
        sizes = [4 * np.size(samples[i]) for i in views.samples]  # type: ignore[arg-type]
        read = lambda some: [np.asarray(views(i), np.float32) for i in some]  # noqa: E731
    elif cache is None:
        sizes = [trunk.output_bytes(views(i)) for i in range(len(views))]
        read = lambda some: trunk([views(i) for i in some])  # noqa: E731
    else:
        stored = TrunkCache(cache, trunk, [views.key(i) for i in range(len(views))])
        stored.fill(views.name, views)
        sizes, read = stored.sizes(), stored.read

    ragged, per_batch = len(set(sizes)) > 1, trunk is not None and cache is None
    if ragged or per_batch or sum(sizes) > RESIDENT_BYTES:
        if not standardise:
            return StreamedColumn(read, ragged)
        scale = channel_statistics(stream(read, views.source)).standardise
        return StreamedColumn(lambda some: [scale(x) for x in read(some)], ragged)
    values = _stack(stream(read, entries), len(entries))
    if standardise:
        values = channel_statistics(values[i] for i in views.source).standardise(values)
    return ResidentColumn(values)


def _stack(arrays: Iterator[np.ndarray], count: int) -> np.ndarray:
    """Like `np.stack`, but holds one memory map open at a time."""
    first = next(arrays)
    values = np.empty((count, *first.shape), first.dtype)
    values[0] = first
    for i, array in enumerate(arrays, 1):
        values[i] = array
    return values
