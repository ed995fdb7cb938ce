"""The two settings: which samples are labelled, adapt without labels, or test."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from mmda_jax.core import Domain, Holdout, Modality, Sources, Task, require, require_choice
from mmda_jax.data.table import Table
from mmda_jax.storage import generator

MAX_DOMAINS = 4096
SPLITS = {
    "recording": "Whole recordings are assigned at random.",
    "recording_order": "Whole recordings are assigned by time: the earlier ones train.",
    "time": "The early part of each recording trains; the late part is held apart.",
    "sample": "Samples are assigned at random, so one recording feeds both sides.",
}


@dataclass(frozen=True)
class DataSettings:
    """Where the data is and how it is divided.

    Attributes:
        prepare: A Python file whose `prepare(root)` returns a `Table`.
        root: The data set's folder, as downloaded.
        test_subjects: Tested in every domain of a grid, or adapted to one at a time.
        excluded_subjects: Left out altogether, as the real test subjects are while tuning.
        split: One of `SPLITS`. It separates labelled from unlabelled samples in a grid, and a
            target subject's adaptation samples from its test samples.
        test_share: The share of a target subject that tests.
        shifts_follow_seed: False gives all seeds the same shifted samples, and so one cache.
        cache_trunks: False runs frozen layers on every batch instead of once per sample.
    """

    prepare: str = ""
    root: str = ""
    test_subjects: tuple[str, ...] = ()
    excluded_subjects: tuple[str, ...] = ()
    split: str = "recording"
    test_share: float = 0.2
    shifts_follow_seed: bool = True
    cache_trunks: bool = True

    def __post_init__(self) -> None:
        require_choice("split", self.split, SPLITS)
        require(0 < self.test_share < 1, f"test_share is {self.test_share}; use 0 < share < 1.")
        require(len(self.test_subjects) > 0, "test_subjects is empty; name at least one.")
        named = self.test_subjects + self.excluded_subjects
        require(
            len(set(named)) == len(named),
            "test_subjects and excluded_subjects name a subject twice between them.",
        )


@dataclass(frozen=True, eq=False)
class Split:
    """A protocol's result. Row r is sample `samples[r]` under the conditions `conditions[r]`."""

    sources: Sources
    tasks: tuple[tuple[Task, Holdout], ...]
    samples: np.ndarray
    conditions: np.ndarray


class _Rows:
    """Hands out consecutive row ids, domain by domain."""

    def __init__(self, table: Table, modalities: tuple[Modality, ...]) -> None:
        self.table, self.clean = table, (0,) * len(modalities)
        self.samples: list[np.ndarray] = []
        self.conditions: list[np.ndarray] = []
        self.count = 0

    def add(self, name: str, samples: np.ndarray, conditions: tuple[int, ...] = ()) -> Domain:
        conditions = conditions or self.clean
        self.samples.append(samples)
        self.conditions.append(np.tile(np.array(conditions, np.int32), (len(samples), 1)))
        self.count += len(samples)
        rows = np.arange(self.count - len(samples), self.count)
        return Domain(name, rows, conditions, self.table.labels[samples].astype(np.int32))

    def split(self, sources: Sources, holdouts: dict[str, Holdout]) -> Split:
        tasks = tuple(
            (Task(name, sources, tuple(replace(d, labels=None) for d in holdout.targets)), holdout)
            for name, holdout in holdouts.items()
        )
        return Split(sources, tasks, np.concatenate(self.samples), np.concatenate(self.conditions))


def grid(table: Table, modalities: tuple[Modality, ...], data: DataSettings, seed: int) -> Split:
    """SEAL's setting: a clean source, unlabelled F-targets, and tests in every domain.

    The training samples are halved, so no target row has a labelled clean twin.
    """
    sizes = [len(modality.conditions) for modality in modalities]
    require(math.prod(sizes) > 1, "The grid protocol needs a shift in at least one modality.")
    require(
        math.prod(sizes) <= MAX_DOMAINS,
        f"The shifts make {math.prod(sizes)} domains; the limit is {MAX_DOMAINS}.",
    )
    domains = {_name(modalities, d): d for d in itertools.product(*map(range, sizes))}
    f_targets = {name: d for name, d in domains.items() if np.count_nonzero(d) == 1}
    training, testing = _by_subject(table, data)
    rng = generator(seed, "grid")
    labelled, unlabelled = _divide(table, training, data.split, 0.5, rng)
    require(
        len(labelled) > 0 and len(unlabelled) >= len(f_targets),
        f"{len(training)} training samples, split by {data.split}, are too few for a source "
        f"and {len(f_targets)} F-targets.",
    )
    rows = _Rows(table, modalities)
    sources = Sources(modalities, len(table.classes), (rows.add("source", labelled),))
    targets = tuple(
        rows.add(name, unlabelled[i :: len(f_targets)], d)
        for i, (name, d) in enumerate(f_targets.items())
    )
    tests = tuple(rows.add(name, testing, d) for name, d in domains.items())
    return rows.split(sources, {"grid": Holdout(tests, targets)})


def subjects(
    table: Table, modalities: tuple[Modality, ...], data: DataSettings, seed: int
) -> Split:
    """MuSACo's setting: labelled source subjects, and one task per test subject."""
    require(
        all(len(modality.conditions) == 1 for modality in modalities),
        "The subject protocol applies no shifts; remove them from `modalities`.",
    )
    training, _ = _by_subject(table, data)
    rows = _Rows(table, modalities)
    people = _groups(table.subjects[training], training)
    domains = tuple(rows.add(str(table.subjects[own[0]]), own) for own in people)
    holdouts = {}
    for name in data.test_subjects:
        own = np.flatnonzero(table.subjects == name)
        adapt, test = _divide(table, own, data.split, data.test_share, generator(seed, name))
        require(
            len(adapt) > 0 and len(test) > 0,
            f"Subject {name} has too little data to both adapt and test when split by "
            f"{data.split}. Choose another data.split or test subject.",
        )
        holdouts[name] = Holdout((rows.add(name, np.sort(test)),), (rows.add(name, adapt),))
    return rows.split(Sources(modalities, len(table.classes), domains), holdouts)


PROTOCOLS = {"grid": grid, "subjects": subjects}


def _name(modalities: tuple[Modality, ...], conditions: tuple[int, ...]) -> str:
    pairs = zip(modalities, conditions, strict=True)
    return "+".join(f"{m.name}:{m.conditions[c]}" for m, c in pairs if c) or "source"


def _by_subject(table: Table, data: DataSettings) -> tuple[np.ndarray, np.ndarray]:
    """The samples of the training subjects and of the test subjects."""
    known = sorted(set(table.subjects.tolist()))
    for setting in ("test_subjects", "excluded_subjects"):
        for name in getattr(data, setting):
            require_choice(f"A subject in data.{setting}", name, known)
    training = np.flatnonzero(~np.isin(table.subjects, data.test_subjects + data.excluded_subjects))
    require(len(training) > 0, "Every subject is tested or excluded; none is left to train on.")
    return training, np.flatnonzero(np.isin(table.subjects, data.test_subjects))


def _groups(keys: np.ndarray, samples: np.ndarray) -> list[np.ndarray]:
    """`samples` grouped by their `keys`, in the keys' sorted order."""
    _, group, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return np.split(samples[np.argsort(group, kind="stable")], np.cumsum(sizes)[:-1])


def _divide(
    table: Table, samples: np.ndarray, split: str, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Two shuffled parts, the second with about `share` of the samples. It reads no label."""
    samples = samples[np.argsort(table.starts[samples], kind="stable")]
    recordings = _groups(np.stack([table.subjects, table.recordings], 1)[samples], samples)
    if split == "time":
        first = [own[: int(len(own) * (1 - share))] for own in recordings]
    else:
        units = list(samples[:, None]) if split == "sample" else recordings
        if split == "recording_order":
            order = np.argsort([table.starts[unit[0]] for unit in units], kind="stable")
        else:
            order = rng.permutation(len(units))
        held = min(max(int(len(units) * share), 1), len(units) - 1)
        first = [units[i] for i in order[: len(units) - held]]
    in_first = np.isin(samples, np.concatenate(first))
    return rng.permutation(samples[in_first]), rng.permutation(samples[~in_first])
