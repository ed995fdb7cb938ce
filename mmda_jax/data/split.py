"""A protocol's result, and the ways of dividing samples that both protocols use."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mmda_jax.core import UNLABELLED, Domain, Holdout, Modality, Sources, Task, require_choice
from mmda_jax.data.settings import DataSettings
from mmda_jax.data.table import Table
from mmda_jax.storage import generator


@dataclass(frozen=True, eq=False)
class Split:
    """Row r is sample `samples[r]` under the conditions `conditions[r]`.

    Attributes:
        validation: Labelled source rows on which nothing trains, if any were asked for.
        notes: What the protocol decided on its own.
    """

    sources: Sources
    tasks: tuple[tuple[Task, Holdout], ...]
    samples: np.ndarray
    conditions: np.ndarray
    validation: Domain | None
    notes: tuple[str, ...]

    def samples_of(self, domains: Iterable[Domain]) -> np.ndarray:
        """The distinct samples that `domains` show."""
        return np.unique(
            self.samples[np.concatenate([np.zeros(0, int), *(d.rows for d in domains)])]
        )

    @cached_property
    def parts(self) -> dict[str, np.ndarray]:
        """The samples that are labelled sources, that adapt, and that test."""
        holdouts = [holdout for _, holdout in self.tasks]
        return {
            "source": self.samples_of(self.sources.domains),
            "target": self.samples_of(d for holdout in holdouts for d in holdout.targets),
            "test": self.samples_of(d for holdout in holdouts for d in holdout.tests),
        }


class SplitBuilder:
    """Hands out consecutive row ids, domain by domain."""

    def __init__(
        self, table: Table, modalities: tuple[Modality, ...], data: DataSettings, seed: int
    ) -> None:
        self.table, self.modalities, self.data, self.seed = table, modalities, data, seed
        known = in_natural_order(table.subjects)
        for setting in ("test_subjects", "excluded_subjects"):
            for name in getattr(data, setting):
                require_choice(f"A subject in data.{setting}", name, known)
        has_input = np.any([table.present[modality.name] for modality in modalities], 0)
        self.kept = has_input & ~np.isin(table.subjects, data.excluded_subjects)
        self.labelled, self.marked_test = table.labels != UNLABELLED, table.marks == "test"
        self.recordings = _joined_by_copies(table)
        self.notes: list[str] = []
        self._samples: list[np.ndarray] = []
        self._conditions: list[np.ndarray] = []
        self._validation: Domain | None = None
        self._count = 0

    def add(self, name: str, samples: np.ndarray, conditions: tuple[int, ...] = ()) -> Domain:
        conditions = conditions or (0,) * len(self.modalities)
        self._samples.append(samples)
        self._conditions.append(np.tile(np.array(conditions, np.int32), (len(samples), 1)))
        self._count += len(samples)
        rows = np.arange(self._count - len(samples), self._count)
        return Domain(name, rows, conditions, self.table.labels[samples].astype(np.int32))

    def less_validation(self, samples: np.ndarray) -> np.ndarray:
        """The source samples that train, once the validation share is held apart."""
        if not self.data.validation_share:
            return samples
        rng = generator(self.seed, "validation")
        _, held = self.divide(samples, self.data.validation_share, rng)
        self._validation = self.add("validation", held) if len(held) else None
        return samples[~np.isin(samples, held)]

    def thinned(self, samples: np.ndarray, target: str) -> np.ndarray:
        """`samples`, less those that `data.thinnest_class` removes from this target."""
        rng, table = generator(self.seed, "skew", target), self.table
        shares = rng.uniform(self.data.thinnest_class, 1, len(table.classes))
        return samples[rng.random(len(table.ids))[samples] < shares[table.labels[samples]]]

    def last_subjects(self, among: np.ndarray) -> list[str]:
        """A fifth of the subjects of the samples `among`, to test on where none are named."""
        names = in_natural_order(self.table.subjects[among])
        chosen = names[-max(round(len(names) / 5), 1) :]
        self.notes.append(f"No test data was named, so subject {', '.join(chosen)} is held out.")
        return chosen

    def divide(
        self, samples: np.ndarray, share: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two shuffled parts, the second with about `share` of the samples. It reads no label."""
        table, rule = self.table, self.data.split
        samples = samples[np.argsort(table.starts[samples], kind="stable")]
        keys = np.stack([table.subjects[samples], self.recordings[samples]], 1)
        recordings = groups(keys, samples)
        if rule == "time":
            first = [own[: int(len(own) * (1 - share))] for own in recordings]
        else:
            units = list(samples[:, None]) if rule == "frame" else recordings
            if rule == "recording_order":
                order = np.argsort([table.starts[unit[0]] for unit in units], kind="stable")
            else:
                order = rng.permutation(len(units))
            held = min(max(int(len(units) * share), 1), len(units) - 1)
            first = [units[i] for i in order[: len(units) - held]]
        in_first = np.isin(samples, np.concatenate(first))
        return rng.permutation(samples[in_first]), rng.permutation(samples[~in_first])

    def finish(self, labelled: Sequence[Domain], holdouts: dict[str, Holdout]) -> Split:
        sources = Sources(self.modalities, len(self.table.classes), tuple(labelled))
        tasks = tuple(
            (Task(name, sources, tuple(replace(d, labels=None) for d in holdout.targets)), holdout)
            for name, holdout in holdouts.items()
        )
        samples = np.concatenate(self._samples)
        if unused := len(self.table.ids) - len(np.unique(samples)):
            self.notes.append(f"Samples that neither train nor test: {unused:,}.")
        conditions = np.concatenate(self._conditions)
        return Split(sources, tasks, samples, conditions, self._validation, tuple(self.notes))


def groups(keys: np.ndarray, samples: np.ndarray) -> list[np.ndarray]:
    """`samples` grouped by their `keys`, in the keys' sorted order."""
    _, group, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return np.split(samples[np.argsort(group, kind="stable")], np.cumsum(sizes)[:-1])


def in_natural_order(names: np.ndarray) -> list[str]:
    """The distinct names, with 2 before 10."""

    def padded(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    return sorted(set(names.tolist()), key=padded)


def _joined_by_copies(table: Table) -> np.ndarray:
    """The table's recordings, with one name for those of a subject that hold the same sample."""
    subjects, recordings, links = table.subjects.tolist(), table.recordings.tolist(), []
    for keys in table.contents:
        first: dict[tuple[str, str], str] = {}
        for subject, key, name in zip(subjects, keys.tolist(), recordings, strict=True):
            if key and first.setdefault((subject, key), name) != name:
                links.append((first[subject, key], name))
    if not links:
        return np.array(recordings)
    from scipy.cluster.hierarchy import DisjointSet  # Slow to import, and most data has no copies.

    joined = DisjointSet(recordings)
    for link in links:
        joined.merge(*link)
    return np.array([joined[name] for name in recordings])
