"""PCL (Li et al. 2021): contrast the class probabilities of two views of each target row.

The original adds this term to GVB, for which DANN stands in.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Inputs, Metrics, Stage, Task, require, require_at_least
from mmda_jax.methods.common.adversary import fused_pass
from mmda_jax.methods.common.augment import inputs_of, joined, perturbed
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.methods.dann import DannModel


@dataclass(frozen=True)
class Pcl:
    """The weights of DANN's term and of the contrastive one.

    Attributes:
        scale: Multiplies the probabilities' inner products.
        drop: The share of input entries that the strong view zeroes.
    """

    adversarial: float = 1.0
    contrastive: float = 0.05
    scale: float = 7.0
    drop: float = 0.2

    def __post_init__(self) -> None:
        require_at_least(0, self, *vars(self))
        require(self.drop < 1, f"drop is {self.drop}; it must be below 1.")


View = Callable[[Pcl, Inputs, nnx.Rngs], Inputs]


def objective(
    strong_view: View,
    settings: Pcl,
    model: DannModel,
    batch: Batch,
    rngs: nnx.Rngs,
    progress: jax.Array,
) -> tuple[jax.Array, Metrics]:
    target = batch.streams["target"]
    strong = strong_view(settings, inputs_of(target, batch.inputs), rngs)
    z, logits, terms = fused_pass(model, batch._replace(inputs=joined(batch.inputs, strong)), rngs)
    terms["adversarial"] = model.adversarial(z, batch, progress)
    terms["contrastive"] = losses.probabilistic_contrastive_loss(
        target.of(logits), logits[-len(target) :], scale=settings.scale
    )
    return weighted(terms, vars(settings))


def with_view(strong_view: View) -> Method:
    """PCL with another strong view, which must keep the inputs' shapes and types."""
    bound = partial(objective, strong_view)  # Made once, so that all seeds share a compiled step.

    def target_stages(settings: Pcl, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
        return adaptation_stage("pcl", settings, recipe, task, bound, DannModel)

    return Method(("grid",), Pcl(), target_stages)


METHOD = with_view(lambda settings, inputs, rngs: perturbed(inputs, rngs, drop=settings.drop))
