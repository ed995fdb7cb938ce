"""f-DD (Wang and Mao 2024): a second class head witnesses an f-divergence between domains."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics, Stage, Task, require_at_least, require_choice
from mmda_jax.losses.adversarial import DIVERGENCES
from mmda_jax.methods.common.adversary import fused_pass, fused_width, sides
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model
from mmda_jax.models.layers import Dense
from mmda_jax.ops.normalise import l2_normalise
from mmda_jax.ops.reversal import ramp, reverse_gradient


@dataclass(frozen=True)
class Fdd:
    """The divergence, its weights, and the limits that keep it from growing without bound.

    Attributes:
        divergence: "kl" or "chi2".
        discrepancy: The weight of the divergence of the source from the target.
        reverse_discrepancy: That of the opposite one. With "kl", both give the Jeffreys form.
        reversal: The strength that the reversed gradient ramps up to.
        clip_norm: The bound on the gradient's norm, unless `train.optimizer` sets one.
    """

    divergence: str = "kl"
    discrepancy: float = 5.75
    reverse_discrepancy: float = 0.0
    reversal: float = 0.1
    clip_norm: float = 10.0

    def __post_init__(self) -> None:
        require_choice("divergence", self.divergence, DIVERGENCES)
        require_at_least(0, self, "discrepancy", "reverse_discrepancy", "reversal", "clip_norm")


class Direction(nnx.Variable):
    """A power iteration's estimate of a kernel's first right singular vector."""


class SpectralDense(Dense):
    """Divides its kernel by the largest singular value. Each call refines that estimate once."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, outputs, rngs)
        self.direction = Direction(jnp.full(outputs, outputs**-0.5, jnp.float32))

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.kernel[...]
        fixed = jax.lax.stop_gradient(kernel)
        left = l2_normalise(fixed @ self.direction[...])
        self.direction[...] = right = l2_normalise(left @ fixed)
        return x @ kernel / (left @ kernel @ right) + self.bias[...]


class FddModel(Model):
    """Adds a spectrally normalised head of the fused head's shape."""

    def __init__(self, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        self.hidden = SpectralDense(fused_width(self), self.blueprint.head.hidden, rngs)
        self.output = SpectralDense(self.blueprint.head.hidden, self.blueprint.classes, rngs)

    def auxiliary(self, z: jax.Array) -> jax.Array:
        return self.output(jax.nn.relu(self.hidden(z)))


def objective(
    settings: Fdd, model: FddModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    z, logits, terms = fused_pass(model, batch, rngs)
    auxiliary = model.auxiliary(reverse_gradient(z, settings.reversal * ramp(progress)))
    source, target = sides(losses.predicted_class_scores(auxiliary, logits), batch)
    gaps = {
        "discrepancy": losses.f_discrepancy(source, target, divergence=settings.divergence),
        "reverse_discrepancy": losses.f_discrepancy(target, source, divergence=settings.divergence),
    }
    return weighted(terms | gaps, {name: -getattr(settings, name) for name in gaps})


def target_stages(settings: Fdd, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    optimizer = recipe.train.optimizer
    optimizer = replace(optimizer, clip_norm=optimizer.clip_norm or settings.clip_norm)
    recipe = replace(recipe, train=replace(recipe.train, optimizer=optimizer))
    return adaptation_stage("fdd", settings, recipe, task, objective, FddModel)


METHOD = Method(("grid",), Fdd(), target_stages)
