"""A data set as one row per sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from mmda_jax.core import UNLABELLED, UserError, require
from mmda_jax.data.samples import Joined, Layout, Samples, digests_of, layout_of, present_in
from mmda_jax.storage import digest


@dataclass(frozen=True, eq=False)
class Table:
    """What a manifest or a file in `data_prep/` gives. Every array has one entry per sample.

    Attributes:
        ids: Unique strings.
        labels: Indices into `classes`, or -1 for an unlabelled sample.
        subjects: Strings that name the person, device or site.
        recordings: Strings. Samples that share one stay in one split, unless the config
            declares otherwise.
        starts: When each sample begins. Only the order within a subject matters.
        modalities: Each modality's samples, with None where a row lacks it.
        credit: Where the data and its labels come from; shown in the report.
        splits: "train", "test", or "" to leave it to the protocol. None leaves all to it.
        conditions: For modalities with real shifts, each sample's; "" is clean.
        notes: What a reader should know, such as samples that were left out.
        lines: Each sample's row in the file that listed it, for messages.
    """

    ids: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    subjects: np.ndarray
    recordings: np.ndarray
    starts: np.ndarray
    modalities: Mapping[str, Samples]
    credit: str = ""
    splits: np.ndarray | None = None
    conditions: Mapping[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    lines: np.ndarray | None = None

    def __post_init__(self) -> None:
        count = len(self.ids)
        require(count > 0, "The data set has no samples.")
        names = ("labels", "subjects", "recordings", "starts", "marks")
        columns = [(name, getattr(self, name)) for name in names]
        for name, column in [*columns, *self.modalities.items(), *self.conditions.items()]:
            require(len(column) == count, f"{name} has {len(column)} entries for {count} ids.")
        ids, repeats = np.unique(self.ids, return_counts=True)
        require(len(ids) == count, f"The id {ids[repeats.argmax()]} occurs more than once.")
        known = np.isin(self.labels, np.arange(UNLABELLED, len(self.classes)))
        require(
            bool(known.all()),
            f"Sample {self.ids[known.argmin()]} has label {self.labels[known.argmin()]}; "
            f"labels must be class indices from 0 to {len(self.classes) - 1}, or -1 for none.",
        )
        require(set(self.marks) <= {"train", "test", ""}, 'splits must be "train", "test" or "".')

    @classmethod
    def from_arrays(
        cls,
        modalities: Mapping[str, Samples],
        labels: Sequence[Any] | np.ndarray,
        subjects: Sequence[Any] | np.ndarray,
        *,
        recordings: Sequence[Any] | np.ndarray | None = None,
        splits: Sequence[str] | np.ndarray | None = None,
    ) -> Self:
        """A table of samples that are in memory.

        Args:
            modalities: Per modality an array [samples, ...], or a list if lengths vary or some
                samples are None.
            labels: Class names or numbers. None, NaN, "" and the number -1 mean unlabelled.
            subjects: Each sample's person, device or site.
            recordings: Samples cut from one recording share a name here. By default none do.
            splits: "train" or "test" per sample. By default the protocol splits.
        """
        names = [_class_name(label) for label in labels]
        index = {name: i for i, name in enumerate(sorted(set(names) - {""}))}
        ids = np.arange(len(names)).astype(str)
        return cls(
            ids=ids,
            labels=np.array([index.get(name, UNLABELLED) for name in names], int),
            classes=tuple(index),
            subjects=np.asarray(subjects).astype(str),
            recordings=ids if recordings is None else np.asarray(recordings).astype(str),
            starts=np.arange(len(ids), dtype=float),
            modalities=dict(modalities),
            splits=None if splits is None else np.asarray(splits).astype(str),
        )

    @property
    def marks(self) -> np.ndarray:
        """`splits`, with "" throughout if there are none."""
        return np.full(len(self.ids), "") if self.splits is None else self.splits

    @cached_property
    def present(self) -> dict[str, np.ndarray]:
        """Per modality, True for the samples that have it."""
        return {name: present_in(samples) for name, samples in self.modalities.items()}

    @cached_property
    def digests(self) -> dict[str, np.ndarray]:
        """A hash of each sample's content, per modality."""
        return {name: np.array(digests_of(samples)) for name, samples in self.modalities.items()}

    @cached_property
    def contents(self) -> list[np.ndarray]:
        """Keys that two samples share only if one is a copy of the other; "" stands for none.

        Equal sound or video makes a copy. Other modalities may coincide, so all must be equal.
        """
        used = [name for name in self.modalities if self.present[name].any()]
        kinds = {name: self.layout(name).kind for name in used}
        keys = [self.digests[name] for name in used if kinds[name] in ("audio", "video")]
        if set(kinds.values()) - {"text"}:
            rows = zip(*self.digests.values(), strict=True)
            keys.append(np.array(["".join(row) for row in rows]))
        return keys

    def first(self, modality: str) -> Any:
        """The first sample that has the modality."""
        require(bool(self.present[modality].any()), f"No sample has the modality {modality}.")
        return self.modalities[modality][int(self.present[modality].argmax())]

    def layout(self, modality: str) -> Layout:
        """The layout that the modality's reader found, or else that of its first sample."""
        try:
            stated = getattr(self.modalities[modality], "layout", None)
            return stated or layout_of(self.first(modality))
        except UserError as error:
            raise UserError(f"The first sample of {modality}: {error}") from error

    def describe(self, sample: int) -> str:
        """How a message names a sample."""
        return f"sample {self.ids[sample]}" if self.lines is None else f"row {self.lines[sample]}"

    def fingerprint(self, samples: np.ndarray | slice = slice(None)) -> str:
        """A hash of everything that the table holds about `samples`."""
        columns = [self.ids, self.labels, self.subjects, self.recordings, self.starts, self.marks]
        columns += [self.conditions[name] for name in sorted(self.conditions)]
        content = {name: str(hashes[samples].tolist()) for name, hashes in self.digests.items()}
        # As text, a column does not depend on the width that other samples gave its type.
        return digest([str(column[samples].tolist()) for column in columns], self.classes, content)

    def followed_by(self, other: "Table", prefix: str) -> "Table":
        """Both tables' samples, with `prefix` before the ids and recordings of this one's."""

        def both(name: str, before: str = "") -> np.ndarray:
            own = getattr(self, name)
            return np.concatenate(
                [np.char.add(before, own) if before else own, getattr(other, name)]
            )

        return Table(
            ids=both("ids", prefix),
            labels=both("labels"),
            classes=self.classes,
            subjects=both("subjects"),
            recordings=both("recordings", prefix),
            starts=both("starts"),
            modalities={
                name: Joined(self.modalities[name], samples, self.layout(name))
                for name, samples in other.modalities.items()
            },
            credit=self.credit,
            splits=both("marks"),
            notes=other.notes,
        )


def _class_name(label: Any) -> str:
    if label is None or isinstance(label, str):
        return (label or "").strip()
    if np.isnan(label) or label == UNLABELLED:
        return ""
    return str(int(label) if isinstance(label, float | np.floating) and label % 1 == 0 else label)
