"""A data set as one row per sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmda_jax.core import Sample, require
from mmda_jax.data.readers import AudioFiles
from mmda_jax.storage import digest

Samples = Sequence[Sample] | np.ndarray


@dataclass(frozen=True, eq=False)
class Table:
    """What a file in `data_prep/` returns. Every array has one entry per sample.

    Attributes:
        ids: Unique strings.
        labels: Indices into `classes`.
        subjects: Strings that name the person, device or site.
        recordings: Strings. Samples that share one, within a subject, stay in one split unless
            the config declares otherwise.
        starts: When each sample begins. Only the order within a subject matters.
        modalities: Each modality's samples, as an array or a sequence that decodes on access.
        credit: Where the data and its labels come from; shown in the report.
    """

    ids: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    subjects: np.ndarray
    recordings: np.ndarray
    starts: np.ndarray
    modalities: Mapping[str, Samples]
    credit: str = ""

    def __post_init__(self) -> None:
        count = len(self.ids)
        require(count > 0, "The data set has no samples.")
        columns = {
            key: getattr(self, key) for key in ("labels", "subjects", "recordings", "starts")
        }
        for name, column in [*columns.items(), *self.modalities.items()]:
            require(len(column) == count, f"{name} has {len(column)} entries for {count} ids.")
        ids, repeats = np.unique(self.ids, return_counts=True)
        require(len(ids) == count, f"The id {ids[repeats.argmax()]} occurs more than once.")
        known = np.isin(self.labels, np.arange(len(self.classes)))
        require(
            bool(known.all()),
            f"Sample {self.ids[known.argmin()]} has label {self.labels[known.argmin()]}; "
            f"labels must be class indices from 0 to {len(self.classes) - 1}.",
        )

    @cached_property
    def digests(self) -> dict[str, np.ndarray]:
        """A hash of each sample's content, per modality."""
        return {name: np.array(_digests(samples)) for name, samples in self.modalities.items()}

    def fingerprint(self, samples: np.ndarray | slice = slice(None)) -> str:
        """A hash of everything that the table holds about `samples`."""
        columns = [self.ids, self.labels, self.subjects, self.recordings, self.starts]
        content = {name: hashes[samples] for name, hashes in self.digests.items()}
        # As text, a column does not depend on the width that other samples gave its type.
        return digest([str(column[samples].tolist()) for column in columns], self.classes, content)


def _digests(samples: Samples) -> list[str]:
    if isinstance(samples, AudioFiles):
        return [digest(path.read_bytes()) for path in samples.paths]
    return [digest(sample) for sample in samples]
