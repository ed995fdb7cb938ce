"""The two settings: which samples are labelled, adapt without labels, or test."""

import itertools
import math

import numpy as np

from mmda_jax.core import Holdout, Modality, require
from mmda_jax.data.settings import DataSettings
from mmda_jax.data.split import Split, SplitBuilder, groups, in_natural_order
from mmda_jax.data.table import Table
from mmda_jax.storage import generator

MAX_DOMAINS = 4096
Conditions = tuple[int, ...]
ByDomain = dict[Conditions, np.ndarray]

_NOTHING_TO_TRAIN = "Every labelled row is tested or excluded; none is left to train on."
_NOTHING_TO_TEST = "The split column marks no row as test. Mark some, or drop the column."


def grid(table: Table, modalities: tuple[Modality, ...], data: DataSettings, seed: int) -> Split:
    """SEAL's setting: a clean source, unlabelled F-targets, and tests in every domain.

    The shifts are those that the table names, or else synthetic ones.
    """
    count = math.prod(len(modality.conditions) for modality in modalities)
    require(count > 1, "The grid protocol needs a shift in at least one modality.")
    require(count <= MAX_DOMAINS, f"The shifts make {count} domains; the limit is {MAX_DOMAINS}.")
    rows = SplitBuilder(table, modalities, data, seed)
    named = _named_conditions(table, modalities)
    testing = _grid_tests(rows, rows.labelled & ~named.any(1))
    training = rows.kept & ~testing
    require(bool((training & rows.labelled & ~named.any(1)).any()), _NOTHING_TO_TRAIN)
    if named.any():
        source, targets, tests = _real_shifts(rows, named, training, testing)
    else:
        source, targets, tests = _synthetic_shifts(rows, training, testing)
    labelled = rows.add("source", rows.less_validation(source))
    adapting = tuple(rows.add(_name(modalities, d), own, d) for d, own in targets.items())
    tested = tuple(rows.add(_name(modalities, d), own, d) for d, own in tests.items() if len(own))
    return rows.finish([labelled], {"grid": Holdout(tested, adapting)})


def _grid_tests(rows: SplitBuilder, teaching: np.ndarray) -> np.ndarray:
    table, data = rows.table, rows.data
    testing = rows.kept & (rows.marked_test | np.isin(table.subjects, data.test_subjects))
    teaching = teaching & rows.kept
    if testing.any() or not teaching.any():
        return testing
    require("train" not in table.marks, _NOTHING_TO_TEST)
    if len(set(table.subjects[teaching])) > 1:
        return rows.kept & np.isin(table.subjects, rows.last_subjects(teaching))
    rng = generator(rows.seed, "test")
    testing[rows.divide(np.flatnonzero(rows.kept), data.test_share, rng)[1]] = True
    return testing


def _synthetic_shifts(
    rows: SplitBuilder, training: np.ndarray, testing: np.ndarray
) -> tuple[np.ndarray, ByDomain, ByDomain]:
    """Half of the training samples become targets, so none has a labelled clean twin."""
    domains = list(itertools.product(*(range(len(m.conditions)) for m in rows.modalities)))
    f_targets = [d for d in domains if np.count_nonzero(d) == 1]
    rng = generator(rows.seed, "grid")
    source, unlabelled = (np.flatnonzero(training & x) for x in (rows.labelled, ~rows.labelled))
    shifted = unlabelled
    if len(source) > len(unlabelled):
        source, shifted = rows.divide(source, 0.5 - len(unlabelled) / len(source) / 2, rng)
        shifted = np.concatenate([shifted, unlabelled])
    shifted = rows.thinned(rng.permutation(shifted) if len(unlabelled) else shifted, "grid")
    require(
        len(source) > 0 and len(shifted) >= len(f_targets),
        f"{training.sum()} training samples, split by {rows.data.split}, are too few for a source "
        f"and {len(f_targets)} F-targets.",
    )
    tests = dict.fromkeys(domains, rows.thinned(np.flatnonzero(testing), "grid"))
    tests[domains[0]] = np.concatenate([tests[domains[0]], unlabelled])
    return source, {d: shifted[i :: len(f_targets)] for i, d in enumerate(f_targets)}, tests


def _real_shifts(
    rows: SplitBuilder, named: np.ndarray, training: np.ndarray, testing: np.ndarray
) -> tuple[np.ndarray, ByDomain, ByDomain]:
    """Training rows with one shift adapt. Unlabelled rows are predicted wherever they are."""

    def by_domain(samples: np.ndarray) -> ByDomain:
        return {tuple(named[own[0]].tolist()): own for own in groups(named[samples], samples)}

    shifts = np.count_nonzero(named, axis=1)
    adapting = generator(rows.seed, "grid").permutation(np.flatnonzero(training & (shifts == 1)))
    require(len(adapting) > 0, "No training row has exactly one shifted modality to adapt to.")
    predicted = np.flatnonzero(testing | (rows.kept & ~rows.labelled))
    source = np.flatnonzero(training & rows.labelled & (shifts == 0))
    return source, by_domain(adapting), by_domain(predicted)


def _named_conditions(table: Table, modalities: tuple[Modality, ...]) -> np.ndarray:
    """Each sample's real condition per modality, shape [samples, modalities]."""
    named = np.zeros((len(table.ids), len(modalities)), int)
    for m, (name, conditions) in enumerate(modalities):
        for c, condition in enumerate(conditions[1:] if name in table.conditions else (), 1):
            named[table.conditions[name] == condition, m] = c
    return named


def _name(modalities: tuple[Modality, ...], conditions: Conditions) -> str:
    pairs = zip(modalities, conditions, strict=True)
    return "+".join(f"{m.name}:{m.conditions[c]}" for m, c in pairs if c) or "source"


def subjects(
    table: Table, modalities: tuple[Modality, ...], data: DataSettings, seed: int
) -> Split:
    """MuSACo's setting: labelled source subjects, and one task per target subject.

    The targets are the test subjects, and every subject with no labelled training row.
    """
    require(
        all(len(modality.conditions) == 1 for modality in modalities),
        "The subject protocol applies no shifts; remove them from `modalities`.",
    )
    rows = SplitBuilder(table, modalities, data, seed)
    teaching, named = rows.kept & rows.labelled & ~rows.marked_test, list(data.test_subjects)
    new = in_natural_order(
        np.setdiff1d(table.subjects[rows.kept], [*table.subjects[teaching], *named])
    )
    if not named and not new:
        require("train" not in table.marks or bool(rows.marked_test.any()), _NOTHING_TO_TEST)
        require(len(set(table.subjects)) > 1, "There is one subject; adapting needs a second.")
        named = rows.last_subjects(teaching)
    training = np.flatnonzero(teaching & ~np.isin(table.subjects, named))
    require(len(training) > 0, _NOTHING_TO_TRAIN)
    training = rows.less_validation(training)
    people = groups(table.subjects[training], training)
    sources = [rows.add(str(table.subjects[own[0]]), own) for own in people]
    holdouts = {}
    for name in named + new:
        adapt, test = _target_parts(rows, name, by_rule=name in named)
        holdouts[name] = Holdout((rows.add(name, np.sort(test)),), (rows.add(name, adapt),))
    return rows.finish(sources, holdouts)


def _target_parts(rows: SplitBuilder, name: str, by_rule: bool) -> tuple[np.ndarray, np.ndarray]:
    """The samples that adapt and those that test. A subject with only one kind uses all twice."""
    own = rows.thinned(np.flatnonzero(rows.kept & (rows.table.subjects == name)), name)
    rng, marked = generator(rows.seed, name), rows.marked_test[own]
    if marked.any() and not marked.all():
        return rng.permutation(own[~marked]), own[marked]
    adapt, test = own, own
    if by_rule and not marked.any() and len(own):
        adapt, test = rows.divide(own, rows.data.test_share, rng)
    require(
        len(adapt) > 0 and len(test) > 0,
        f"Subject {name} has too little data to both adapt and test when split by "
        f"{rows.data.split}. Choose another data.split or test subject.",
    )
    return rng.permutation(adapt) if adapt is own else adapt, test


PROTOCOLS = {"grid": grid, "subjects": subjects}
