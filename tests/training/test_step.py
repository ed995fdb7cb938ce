"""The step against hand-computed updates of a two-parameter model."""

from functools import partial

import jax.numpy as jnp
import pytest
from flax import nnx

from mmda_jax import UserError
from mmda_jax.core import Group, Update
from mmda_jax.methods.common.schedule import Optimizer
from mmda_jax.training.checkpoints import Checkpoints
from mmda_jax.training.trainer import train
from tests import synthetic
from tests.training.toy import SGD, A, B, product, toy_run


def fails_half_way(settings, model, batch, rngs, progress):
    return model.a[...], {"late": jnp.log(0.5 - progress)}


@pytest.fixture
def stage_run(tmp_path):
    return partial(toy_run, synthetic.trial(synthetic.config("grid"), tmp_path))


def finish(run):
    list(run.steps())
    return [float(variable[...]) for variable in (run.model.a, run.model.b, run.model.passes)]


def test_updates_run_in_order_and_only_the_last_pass_writes(stage_run):
    first, second = Update(product, (Group(A, SGD),), repeats=3), Update(product, (Group(B, SGD),))
    # a = 1 - 3 * 0.5 b, and then b = 1 - 0.5 a.
    assert finish(stage_run(first, second)) == [-0.5, 1.25, 1]


def test_a_parameter_in_no_group_escapes_weight_decay(stage_run):
    decaying = Optimizer("sgd", rate=0.5, weight_decay=0.5)
    assert finish(stage_run(Update(product, (Group(A, decaying),)))) == [0.25, 1, 1]


def test_momentum_and_a_falling_rate(stage_run):
    optimizer = Optimizer("sgd", rate=0.5, final_scale=0.2, momentum=0.5)
    a, _, _ = finish(stage_run(Update(product, (Group(A, optimizer),)), steps=2))
    assert a == pytest.approx(1 - 0.5 * 1 - 0.5 * 0.6 * 1.5)


def test_pretrained_layers_and_heads_have_rates_of_their_own():
    paths = ["classifier/encoders/0/pretrained/w", "classifier/encoders/0/w", "classifier/fused/w"]
    gradients = dict.fromkeys(paths, jnp.ones(()))
    optimizer = Optimizer(rate=0.01, pretrained_scale=0.1, head_scale=10.0)(jnp.zeros(()))
    changes, _ = optimizer.update(gradients, optimizer.init(gradients), gradients)
    assert [-changes[path] for path in paths] == pytest.approx([0.001, 0.01, 0.1], rel=1e-4)


@pytest.mark.parametrize(
    ("filters", "message"), [((A, ...), "in two groups"), ((nnx.PathContains("c"),), "matches no")]
)
def test_overlapping_or_empty_groups_are_errors(stage_run, filters, message):
    with pytest.raises(ValueError, match=message):
        stage_run(Update(product, tuple(Group(chosen, SGD) for chosen in filters)))


def test_a_non_finite_term_stops_the_run_and_keeps_the_last_good_checkpoint(stage_run, tmp_path):
    update = Update(fails_half_way, (Group(A, SGD),))
    with pytest.raises(UserError, match="step 3 of stage toy: late not finite"):
        train(stage_run(update, steps=4), tmp_path / "toy", 0, "")
    with Checkpoints(tmp_path / "toy") as checkpoints:
        assert checkpoints.restore(stage_run(update, steps=4).snapshot()).state.step == 2
