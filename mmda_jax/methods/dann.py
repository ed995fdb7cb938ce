"""DANN (Ganin et al. 2016): the encoders learn to fool a discriminator of source and target."""

from dataclasses import dataclass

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
class Dann:
    """`adversarial` is the weight of the discriminator's loss."""

    adversarial: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(0, self, "adversarial")


class DannModel(Model):
    """Adds a discriminator on the joined embeddings."""

    def __init__(self, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        self.discriminator = auxiliary_head(fused_width(self), 1, rngs)

    def adversarial(self, z: jax.Array, batch: Batch, progress: jax.Array) -> jax.Array:
        """The discriminator's loss. Only the gradient into `z` is reversed and ramped."""
        guesses = self.discriminator(reverse_gradient(z, ramp(progress)))[:, 0]
        return losses.domain_adversarial_loss(*sides(guesses, batch))


def objective(
    settings: Dann, model: DannModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    z, _, terms = fused_pass(model, batch, rngs)
    return weighted(terms | {"adversarial": model.adversarial(z, batch, progress)}, vars(settings))


def target_stages(settings: Dann, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    return adaptation_stage("dann", settings, recipe, task, objective, DannModel)


METHOD = Method(("grid", "subjects"), Dann(), target_stages)
