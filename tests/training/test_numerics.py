import logging
from dataclasses import replace
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from mmda_jax import UserError, modality
from mmda_jax.models.pretrained import PRETRAINED_ENCODERS
from mmda_jax.training.failures import explained
from mmda_jax.training.state import split
from mmda_jax.training.trainer import train
from tests import synthetic
from tests.models.pretrained import tiny
from tests.models.pretrained.running import padded, pixels
from tests.training import runs
from tests.training.toy import on_a


def fails_half_way(settings, model, batch, rngs, progress):
    return model.a[...], {"late": jnp.log(0.5 - progress)}


def root_at_zero(settings, model, batch, rngs, progress):
    """The term `root` is always finite, but its gradient is not once `a` has reached 0."""
    a = model.a[...]
    terms = {"plain": a, "root": 1e-20 * jnp.sqrt(jnp.abs(a))}
    return sum(terms.values()), terms


def test_a_non_finite_term_stops_the_run_and_keeps_the_last_good_checkpoint(stage_run, tmp_path):
    with pytest.raises(UserError, match="step 3 of stage toy: late not finite"):
        train(stage_run(on_a(fails_half_way), steps=4), tmp_path, 0, "")
    assert runs.newest_step(tmp_path) == 2


@pytest.mark.parametrize(("steps", "seconds", "kept"), [(9, 0, 2), (9, 60, 0), (3, 60, 0)])
def test_a_non_finite_gradient_is_traced_to_its_step_and_term(
    stage_run, tmp_path, steps, seconds, kept
):
    with pytest.raises(UserError, match="step 3 of stage toy: the gradient of root is not finite"):
        train(stage_run(on_a(root_at_zero), steps=steps), tmp_path, seconds, "")
    assert runs.newest_step(tmp_path) == kept


def test_running_out_of_memory_names_the_settings_to_change(stage_run, tmp_path):
    def greedy(settings, model, batch, rngs, progress):  # More than any address space.
        huge = jnp.sort(jnp.broadcast_to(progress + jnp.arange(8.0), (2**27, 2**27, 8)))
        return model.a[...] * huge.sum(), {}

    message = r"Memory ran out .*gradient_checkpointing.*train.batch_size"
    with pytest.raises(UserError, match=message), explained():
        train(stage_run(on_a(greedy)), tmp_path, 60, "")


@pytest.mark.parametrize("protocol", ["grid", "subjects"])
def test_silent_identical_rows_give_finite_losses_and_gradients(protocol, tmp_path):
    trial = synthetic.trial(synthetic.config(protocol), tmp_path)
    for column in trial.features.columns.values():
        column.values[:] = 0
    for fitted in synthetic.fit(trial, tmp_path):
        assert all(np.isfinite(x).all() for x in synthetic.arrays(fitted.target[0].model).values())


def test_a_lasting_lack_of_pseudo_labels_is_reported(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mmda_jax"), "propagate", True)
    strict = {"musaco__threshold": 1, "musaco__threshold_drop": 0, "source__epochs": 1}
    for overrides in ({}, strict):
        synthetic.fit(
            synthetic.trial(synthetic.config("subjects", **overrides), tmp_path),
            tmp_path / str(len(overrides)),
        )
        assert ("no pseudo-label was confident in 6 of 6" in caplog.text) == bool(overrides)


def test_bfloat16_layers_leave_state_and_losses_in_32_bits(tmp_path):
    config, weights = runs.config("grid"), str(tiny.write_vit(tmp_path / "vit"))
    config.modalities.sight = modality("vit", weights=weights, tuned=1, width=8, dtype="bfloat16")
    run = runs.first_stage(synthetic.trial(config, tmp_path, runs.table()))
    list(islice(run.steps(), 2))
    assert {x.dtype.name for x in jax.tree.leaves(run._unread)} == {"float32"}
    assert {x.dtype.name for x in jax.tree.leaves(run.state)} == {"float32", "int32"}


@pytest.mark.parametrize("kind", ["bert", "resnet"])  # With dropout, and with BatchNorm.
def test_gradient_checkpointing_keeps_less_and_trains_the_same(kind, tmp_path):
    weights = str(getattr(tiny, f"write_{kind}")(tmp_path / kind))
    plain = PRETRAINED_ENCODERS[kind](weights=weights, tuned=2, head="mean", width=8)
    thrifty = replace(plain, gradient_checkpointing=True)
    assert thrifty.trunk().fingerprint == plain.trunk().fingerprint
    samples = ["the dog " * 9, "a door"] if kind == "bert" else [pixels(n, 16, 16) for n in (2, 3)]
    x = padded(plain.trunk()(samples))

    def measure(spec):
        structure, variables = split(spec.tail(x.values.shape[1:], nnx.Rngs(0)))

        def loss(variables):
            tail = structure.merge(variables)
            return jnp.sin(tail(x, nnx.Rngs(1))).sum(), split(tail)[1]

        kept = jax.eval_shape(lambda v: jax.vjp(loss, v, has_aux=True)[1], variables)
        results = jax.jit(jax.grad(loss, has_aux=True))(variables)
        return sum(leaf.size for leaf in jax.tree.leaves(kept)), jax.tree.leaves(results)

    (more, expected), (less, actual) = measure(plain), measure(thrifty)
    assert less < more
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5)
