"""One modality's distinct samples in a split, each under its condition."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmda_jax.core import UserError, require
from mmda_jax.data.samples import known_sound, layout_of
from mmda_jax.data.shifts import Corruption, Shift
from mmda_jax.data.split import Split
from mmda_jax.data.table import Table
from mmda_jax.storage import digest, generator


class Views:
    """Entry i is a (sample, condition) pair, shifted on access.

    Attributes:
        entry_of_row: Each row's entry. A row that lacks the modality points at a source entry,
            which is filler.
        present: False for such rows.
        source: The entries of the labelled rows.
    """

    def __init__(
        self, table: Table, split: Split, m: int, shifts: Mapping[str, Shift], seed: int, root: Path
    ) -> None:
        self.table, self.seed = table, seed
        self.name, conditions = split.sources.modalities[m]
        self.layout, self.present = table.layout(self.name), table.present[self.name][split.samples]
        self.sound = known_sound(table.modalities[self.name])
        source = np.concatenate([domain.rows for domain in split.sources.domains])
        source = source[self.present[source]]
        require(len(source) > 0, f"No labelled training sample has the modality {self.name}.")
        # A real shift is in the sample already.
        pairs = split.samples * len(conditions) + split.conditions[:, m] * bool(shifts)
        pairs = np.where(self.present, pairs, pairs[source[0]])
        pairs, self.entry_of_row = np.unique(pairs, return_inverse=True)
        self.samples, self.conditions = np.divmod(pairs, len(conditions))
        self.source = np.sort(self.entry_of_row[source])
        self.corruptions: list[Corruption] = []
        for condition, shift in shifts.items():
            try:
                require(
                    self.layout.kind in shift.kinds, f"it does not apply to {self.layout.kind}."
                )
                self.corruptions.append(shift.corruption(map(self, self.source), root))
            except UserError as error:
                raise UserError(f"modalities.{self.name}.shifts.{condition}: {error}") from error
        self.random = [shift.random for shift in shifts.values()]
        self.hashes = [digest(corruption) for corruption in self.corruptions]

    def __len__(self) -> int:
        return len(self.samples)

    def __call__(self, entry: int) -> Any:
        index, condition = self.samples[entry], self.conditions[entry]
        try:
            sample = self.table.modalities[self.name][index]
            if not self.sound:
                layout_of(sample).require_like(self.layout)
        except UserError as error:
            raise UserError(f"The {self.name} of {self.table.describe(index)}: {error}") from error
        if condition == 0:
            return sample
        rng: Any = generator(*self._randomness(entry)) if self.random[condition - 1] else None
        return self.corruptions[condition - 1](sample, rng)

    def key(self, entry: int) -> str:
        """A hash of all that the shifted sample depends on."""
        content = self.table.digests[self.name][self.samples[entry]]
        return digest(content, self._randomness(entry) if self.conditions[entry] else None)

    def _randomness(self, entry: int) -> tuple[object, ...]:
        identity = self.table.ids[self.samples[entry]]
        return self.seed, identity, self.name, self.hashes[self.conditions[entry] - 1]
