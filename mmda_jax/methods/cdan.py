"""CDAN (Long et al. 2018): DANN on the outer product of embeddings and predictions."""

from dataclasses import dataclass
from functools import partial

import jax
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics, Stage, Task, require_at_least
from mmda_jax.methods.common.adversary import auxiliary_head, fused_pass, fused_width, sides
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model
from mmda_jax.ops.reversal import ramp, reverse_gradient


@dataclass(frozen=True)
class Cdan:
    """The discriminator's weight and input.

    Attributes:
        entropy_weights: Count confident rows up to twice as much in its loss.
        random_width: Replace the exact product, of width classes * embedding, by a random map
            of this width. The paper's is 1024; 0 keeps the exact product.
    """

    adversarial: float = 1.0
    entropy_weights: bool = False
    random_width: int = 0

    def __post_init__(self) -> None:
        require_at_least(0, self, "adversarial", "random_width")


class Projection(nnx.Variable):
    """A standard normal matrix that is never trained."""


class CdanModel(Model):
    """Adds a discriminator and, for the random map, its two matrices."""

    def __init__(self, settings: Cdan, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        width, classes, random = fused_width(self), self.blueprint.classes, settings.random_width
        self.discriminator = auxiliary_head(random or width * classes, 1, rngs)
        self.projections = nnx.List(
            Projection(jax.random.normal(rngs.params(), (rows, random)))
            for rows in ((width, classes) if random else ())
        )

    def condition(self, z: jax.Array, probabilities: jax.Array) -> jax.Array:
        """The discriminator's input."""
        if not self.projections:
            return losses.multilinear_map(z, probabilities)
        a, b = (projection[...] for projection in self.projections)
        return (z @ a) * (probabilities @ b) * a.shape[1] ** -0.5


def objective(
    settings: Cdan, model: CdanModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    z, logits, terms = fused_pass(model, batch, rngs)
    probabilities = jax.lax.stop_gradient(jax.nn.softmax(logits))
    joint = model.condition(reverse_gradient(z, ramp(progress)), probabilities)
    weights = losses.entropy_weights(probabilities) if settings.entropy_weights else 1.0
    source, target = sides(model.discriminator(joint)[:, 0], batch)
    terms["adversarial"] = losses.pooled_adversarial_loss(source, target, weights)
    return weighted(terms, vars(settings))


def target_stages(settings: Cdan, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    return adaptation_stage("cdan", settings, recipe, task, objective, partial(CdanModel, settings))


METHOD = Method(("grid", "subjects"), Cdan(), target_stages)
