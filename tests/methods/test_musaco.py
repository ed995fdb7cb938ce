from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx

from mmda_jax.data.loader import read_batch
from mmda_jax.methods import musaco
from mmda_jax.methods.common import source_stage
from mmda_jax.methods.common.plans import Pool
from mmda_jax.methods.common.pseudo_labels import pseudo_label_memo, relabel, selection_memo
from mmda_jax.training.checkpoints import Checkpoints
from tests import synthetic
from tests.synthetic import arrays, same


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def fit(cache, folder, method="musaco", table=None, **overrides):
    config = synthetic.config("subjects", method, **overrides)
    return synthetic.fit(synthetic.trial(config, cache, table), folder)


def subset(table, keep):
    columns = {
        k: getattr(table, k)[keep] for k in ("ids", "labels", "subjects", "recordings", "starts")
    }
    return replace(table, **columns, modalities={m: x[keep] for m, x in table.modalities.items()})


def test_adapting_to_a_first_changes_nothing_for_b(cache, tmp_path):
    _, after_a = fit(cache, tmp_path / "both")
    alone = {"data__test_subjects": ("5",), "data__excluded_subjects": ("4",)}
    (b,) = fit(tmp_path, tmp_path / "alone", **alone)
    assert same(arrays(after_a.classifier), arrays(b.classifier))
    assert not same(arrays(b.source[0].model.classifier), arrays(b.classifier))


def test_the_source_stage_is_shared_by_targets_and_methods(cache, tmp_path, monkeypatch):
    fit(cache, tmp_path)
    monkeypatch.setattr(Checkpoints, "save", lambda *_: pytest.fail("It trained again."))
    fit(cache, tmp_path, "source_only", data__test_subjects=("5",), data__excluded_subjects=("4",))
    with pytest.raises(pytest.fail.Exception):
        fit(cache, tmp_path, "source_only", source__epochs=1)


def test_selection_prefers_a_copy_of_the_target_and_uda_keeps_all(cache, tmp_path):
    table = synthetic.table()
    # Subject 2 and target 5 show nearly the same samples, of a single class.
    for x in table.modalities.values():
        x[(table.subjects == "2") | (table.subjects == "5")] = np.tile(x[96:112], (6, 1))
        x[table.subjects == "5"] += 0.01
    table.labels[table.subjects == "2"] = 0
    memo = fit(cache, tmp_path / "a", table=table)[1].target[0].memo
    assert memo["selected"].tolist() == [False, False, True, False]
    assert fit(cache, tmp_path / "b", "musaco_uda", table)[1].target[0].memo["selected"].all()


def test_one_modality_alone_ignores_the_other(cache, tmp_path):
    config = synthetic.config("subjects", "source_only", source_only__modality="right")
    trial = synthetic.trial(config, cache)
    fitted = synthetic.fit(trial, tmp_path)[0]
    inputs = trial.features.take(fitted.holdout.tests[0].rows)
    model = fitted.source[0].model
    expected = model.unimodal(model.classifier.encode(inputs))[1]
    np.testing.assert_allclose(fitted.classifier({"right": inputs["right"]}), expected, atol=1e-6)


def test_with_no_confident_label_the_target_terms_are_zero(cache, tmp_path):
    fitted = fit(cache, tmp_path, musaco__threshold=1, musaco__threshold_drop=0, source__epochs=1)
    stage = fitted[0].target[0]
    assert not stage.memo["confident"].any()
    assert set(stage.history["target"]) == set(stage.history["class_aware"]) == {0}
    assert min(stage.history["class_agnostic"]) > 0
    assert all(np.isfinite(x).all() for x in arrays(stage.model).values())


def test_absent_classes_and_one_sample_subjects_stay_finite(cache, tmp_path):
    table = synthetic.table()
    index, subject = np.arange(len(table.ids)) % 48, table.subjects
    keep = np.select(
        [subject == "0", subject == "1", subject == "4", subject == "5"],
        [index < 1, index < 32, (index == 0) | (index == 2), index >= 16],
        True,
    )
    one_sample, two_classes = fit(cache, tmp_path, table=subset(table, keep))
    assert len(one_sample.task.targets[0].rows) == 1
    assert max(two_classes.target[0].history["target"]) > 0
    for fitted in (one_sample, two_classes):
        assert all(np.isfinite(x).all() for x in arrays(fitted.target[0].model).values())


def pools():
    source = Pool(
        np.arange(12), np.repeat([0, 1], 6), np.array([0, 0, 1, 1, 2, 2, 0, 0, 1, 1, 3, 3])
    )
    return source, Pool(100 + np.arange(14), np.zeros(14, int), None)


def test_the_plan_draws_kept_subjects_and_usable_classes_evenly():
    # Class 2 is only in a dropped subject, and class 3 has too few confident rows.
    labels = np.array([0] * 6 + [1] * 3 + [2] * 3 + [3] * 2)
    memo = relabel(pseudo_label_memo(1, 14), 0, labels, np.arange(14) > 0)
    memo["selected"] = np.array([False, True])
    plan = musaco.plan(
        musaco.Musaco(min_confident=3), *pools(), (20, 8), 4, memo, np.random.default_rng(0)
    )
    assert all(draw.mask.all() for draw in plan.values())
    assert set(plan["source"].rows.flat) == set(range(6, 12))
    assert set(plan["matched"].rows.flat) == set(range(6, 10))
    assert set(plan["confident"].rows.flat) == set(range(101, 109))
    assert set(plan["doubtful"].rows.flat) == {100}
    assert np.array_equal(plan["matched"].labels, plan["confident"].labels)
    assert (plan["confident"].labels.sum(1) == 4).all()


@pytest.mark.parametrize(("agrees", "late"), [(True, [1, 1, 0, 0]), (False, [1, 1, 1, 0])])
def test_the_threshold_falls_and_the_fused_head_can_veto(agrees, late):
    votes = (np.array([0, 1, 1, 0]), np.array([0.99, 0.935, 0.99, 0.5]), np.array([0, 1, 0, 0]))
    memo, settings = (
        selection_memo(2) | pseudo_label_memo(10, 4),
        musaco.Musaco(fused_agrees=agrees),
    )
    for epoch in range(1, 10):
        memo = musaco.refresh(settings, *pools(), memo, lambda fn, rows: votes, epoch)
    assert memo["confident"][7].tolist() == [1, 0, *late[2:]]
    assert memo["confident"][8].tolist() == late


@pytest.mark.parametrize(
    ("term", "trained"),
    [
        ("fused", {"fused"}),
        ("unimodal", {"encoders", "class_heads"}),
        ("identity_fit", {"identity_heads"}),
        ("confusion", {"encoders"}),
        ("knife_fit", {"estimators"}),
        ("knife", {"encoders"}),
    ],
)
def test_each_source_term_trains_only_its_own_parts(source_gradients, term, trained):
    parts = {
        name.removeprefix("classifier/").split("/")[0]
        for name, gradient in source_gradients[term].items()
        if gradient.any()
    }
    assert parts == trained


@pytest.fixture(scope="module")
def source_gradients(cache):
    trial = synthetic.trial(synthetic.config("subjects"), cache)
    settings = replace(trial.settings.recipe.disentangle, knife="literal", detach_fused=True)
    stage = source_stage.source_stage(settings, trial.settings.recipe.source, trial.split.sources)
    model, memo = stage.init(trial.untrained(), nnx.Rngs(0))
    batch = read_batch(trial.features, stage.plan(memo, np.random.default_rng(0)), 0)
    terms = jax.jacrev(lambda model: source_stage.objective(settings, model, batch, None, 0)[1])
    return {term: arrays(gradient) for term, gradient in jax.jit(terms)(model).items()}
