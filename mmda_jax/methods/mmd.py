"""Blended MMD: match the target's joined embeddings to those of all source subjects, pooled."""

from dataclasses import dataclass

import jax
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics, Stage, Task, require_at_least
from mmda_jax.methods.common.adversary import fused_pass, sides
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model


@dataclass(frozen=True)
class Mmd:
    """`discrepancy` is the weight of the multi-kernel MMD."""

    discrepancy: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(0, self, "discrepancy")


def objective(
    settings: Mmd, model: Model, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    z, _, terms = fused_pass(model, batch, rngs)
    return weighted(terms | {"discrepancy": losses.mmd(*sides(z, batch))}, vars(settings))


def target_stages(settings: Mmd, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    return adaptation_stage("mmd", settings, recipe, task, objective)


METHOD = Method(("subjects",), Mmd(), target_stages)
