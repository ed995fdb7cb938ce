"""A two-parameter model, whose training can be followed by hand."""

import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Group, Stage, Update
from mmda_jax.methods.common.plans import uniform_plan
from mmda_jax.methods.common.schedule import Optimizer
from mmda_jax.training.trainer import StageRun

A, B = nnx.PathContains("a"), nnx.PathContains("b")
SGD = Optimizer("sgd", rate=0.5, momentum=0.0)


class Toy(nnx.Module):
    def __init__(self):
        self.a, self.b = nnx.Param(jnp.ones(())), nnx.Param(jnp.ones(()))
        self.passes = nnx.BatchStat(jnp.zeros(()))


def product(settings, model, batch, rngs, progress):
    model.passes[...] += 1
    return model.a[...] * model.b[...], {}


def on_a(objective):
    return Update(objective, (Group(A, SGD),))


def toy_run(trial, *updates, steps=1, memo=None):
    """By default each step takes 0.5 from `a`."""
    plan = uniform_plan((steps, 4), source=trial.labelled)
    updates = updates or (on_a(product),)
    stage = Stage("toy", None, 1, steps, lambda *_: (Toy(), memo or {}), plan, updates)
    return StageRun(stage, Toy(), trial.inference, 0)
