"""DALN (Chen et al. 2022): the fused head is its own critic, through the nuclear norm."""

from dataclasses import dataclass

import jax
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics, Stage, Task, require_at_least
from mmda_jax.methods.common.adversary import fused_pass, sides
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model
from mmda_jax.ops.reversal import ramp, reverse_gradient


@dataclass(frozen=True)
class Daln:
    """`discrepancy` weighs the term that the head raises and the encoders lower."""

    discrepancy: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(0, self, "discrepancy")


def objective(
    settings: Daln, model: Model, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    z, _, terms = fused_pass(model, batch, rngs)
    logits = model.classifier.fused(reverse_gradient(z, ramp(progress)), rngs)
    terms["discrepancy"] = losses.nuclear_discrepancy(*sides(logits, batch))
    return weighted(terms, {"discrepancy": -settings.discrepancy})


def target_stages(settings: Daln, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    return adaptation_stage("daln", settings, recipe, task, objective)


METHOD = Method(("grid",), Daln(), target_stages)
