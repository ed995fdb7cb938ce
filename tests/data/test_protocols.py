from dataclasses import replace

import numpy as np
import pytest

from mmda_jax import UserError
from mmda_jax.core import Modality
from mmda_jax.data.protocols import grid, subjects
from mmda_jax.data.settings import SPLITS, DataSettings
from tests import synthetic

TABLE = synthetic.table()
TABLE.modalities.update({f"m{m}": TABLE.modalities["left"] for m in range(3)})
DATA = DataSettings(test_subjects=("4", "5"), test_share=0.25)
CLEAN = (Modality("left", ("clean",)), Modality("right", ("clean",)))


def with_conditions(*sizes):
    return tuple(Modality(f"m{m}", tuple(map(str, range(size)))) for m, size in enumerate(sizes))


def samples(split, domains):
    return np.concatenate([split.samples[domain.rows] for domain in domains])


def recordings(some):
    return set(zip(TABLE.subjects[some], TABLE.recordings[some], strict=True))


@pytest.mark.parametrize(("sizes", "f", "u"), [((3, 3, 2), 5, 12), ((3, 3), 4, 4), ((2, 1), 1, 0)])
def test_a_grid_trains_on_f_targets_and_tests_every_domain(sizes, f, u):
    split = grid(TABLE, with_conditions(*sizes), DATA, 0)
    ((task, holdout),) = split.tasks
    assert [(d.shifts, d.labels) for d in task.targets] == [(1, None)] * f
    assert np.bincount([min(d.shifts, 2) for d in holdout.tests], minlength=3).tolist() == [1, f, u]
    assert np.ptp([len(d.rows) for d in task.targets]) <= 1
    for domain in (*task.targets, *holdout.tests):
        assert (split.conditions[domain.rows] == domain.conditions).all()
    for domain in holdout.tests:
        assert split.samples[domain.rows].tolist() == list(range(192, 288))


def test_a_grid_halves_the_training_recordings():
    split = grid(TABLE, with_conditions(2, 2), DATA, 0)
    source, target = (
        samples(split, split.sources.domains),
        samples(split, split.tasks[0][0].targets),
    )
    assert (len(source), sorted([*source, *target])) == (96, list(range(192)))
    assert not recordings(source) & recordings(target)


def test_too_many_domains_are_refused():
    with pytest.raises(UserError, match="1048576 domains; the limit"):
        grid(TABLE, with_conditions(*[4] * 10), DATA, 0)


@pytest.mark.parametrize("rule", SPLITS)
def test_a_target_subject_is_divided_by_the_declared_rule(rule):
    split = subjects(TABLE, CLEAN, replace(DATA, split=rule), 0)
    assert [d.name for d in split.sources.domains] == ["0", "1", "2", "3"]
    for task, holdout in split.tasks:
        adapt, test = samples(split, task.targets), samples(split, holdout.tests)
        assert task.targets[0].labels is None
        assert sorted([*adapt, *test]) == np.flatnonzero(TABLE.subjects == task.name).tolist()
        assert bool(recordings(adapt) & recordings(test)) == (rule in ("time", "frame"))
        if rule == "time":
            assert (TABLE.starts[adapt] % 2 == 0).all()
        else:
            assert len(test) == 12
        if rule == "recording_order":
            assert TABLE.starts[adapt].max() < TABLE.starts[test].min()


def test_the_order_of_target_rows_does_not_spell_the_class():
    _, holdout = subjects(TABLE, CLEAN, DATA, 0).tasks[0]
    assert np.count_nonzero(np.diff(holdout.targets[0].labels)) > 12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_subjects": ("9",)}, "test_subjects is '9'; choose from 0, 1"),
        ({"test_subjects": tuple("012345")}, "none is left"),
        ({"excluded_subjects": ("4",)}, "twice"),
    ],
)
def test_wrong_subjects_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        subjects(TABLE, CLEAN, replace(DATA, **settings), 0)


def test_validation_rows_are_held_apart_from_the_source():
    split = subjects(TABLE, CLEAN, replace(DATA, validation_share=0.25), 0)
    held, source = samples(split, [split.validation]), samples(split, split.sources.domains)
    assert (len(held), sorted([*held, *source])) == (48, list(range(192)))
    assert not recordings(held) & recordings(source)


def test_thinning_skews_the_targets_alone():
    split = subjects(synthetic.table(per_class=200), CLEAN, replace(DATA, thinnest_class=0.1), 0)
    counts = [np.bincount(holdout.targets[0].labels) for _, holdout in split.tasks]
    assert 0 < 2 * np.min(counts) < np.max(counts) < 175  # Unthinned, each has about 150.
    assert {len(domain.rows) for domain in split.sources.domains} == {600}


def test_a_subject_with_one_recording_cannot_be_split_by_recording():
    with pytest.raises(UserError, match="Subject 4 has too little data"):
        subjects(replace(TABLE, recordings=TABLE.subjects), CLEAN, DATA, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": TABLE.labels - 2}, "s0 has label -2"),
        ({"ids": TABLE.subjects}, "more than once"),
        ({"starts": TABLE.starts[1:]}, "starts has 287 entries"),
    ],
)
def test_a_broken_table_is_refused(change, message):
    with pytest.raises(UserError, match=message):
        replace(TABLE, **change)
