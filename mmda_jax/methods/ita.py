"""MTDA-ITA (Gholami et al. 2020): shared and private encoders for several targets at once.

The authors' code gives each of five parts its own loss and Adam. Adam ignores a constant factor
on a part's loss, so one loss with scaled gradients makes the same updates.
"""

import math
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Input, Metrics, Stage, Task, require_at_least
from mmda_jax.methods.common.adversary import auxiliary_head, fused_width, task_term
from mmda_jax.methods.common.augment import is_pixels, is_tokens
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model
from mmda_jax.ops.masked import length_mask, masked_mean, zero_masked
from mmda_jax.ops.precision import widen
from mmda_jax.ops.reversal import reverse_gradient

LARGEST_REBUILT = 1 << 14  # A series with more entries is rebuilt as its mean over time.


@dataclass(frozen=True)
class Ita:
    """The weights of the four terms, and the factors on two gradients into the shared encoders.

    Attributes:
        reconstruction: Rebuilding each input from its shared plus its private embedding.
        domain: Naming the domain from the shared embeddings.
        private_domain: Making the private embeddings reveal the domain to the same classifier.
        entropy: Confident predictions on the targets.
        reversal: How hard the shared encoders oppose `domain`. They can raise it without bound.
        encoder_entropy: The share of `entropy`'s gradient that reaches them.
    """

    reconstruction: float = 0.1
    domain: float = 1.0
    private_domain: float = 0.01
    entropy: float = 0.2
    reversal: float = 0.2
    encoder_entropy: float = 0.05

    def __post_init__(self) -> None:
        require_at_least(0, self, *vars(self))


class ItaModel(Model):
    """Adds private encoders, which start as copies, decoders and a domain classifier."""

    def __init__(self, domains: int, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        self.encoders = nnx.clone(self.classifier.encoders)
        self.decoders = nnx.List(
            auxiliary_head(width, math.prod(n or 1 for n in shape[_is_pooled(shape) :]), rngs)
            for width, shape in zip(self.classifier.widths, self.blueprint.shapes, strict=True)
        )
        self.domain_head = auxiliary_head(fused_width(self), domains, rngs)

    def reconstruction(self, m: int, code: jax.Array, x: Input) -> jax.Array:
        """The mean absolute error of modality `m`'s decoder. Token ids cannot be rebuilt."""
        if is_tokens(x):
            return jnp.zeros(())
        values = zero_masked(widen(x.values) / (255 if is_pixels(x) else 1), x.present)
        if _is_pooled(self.blueprint.shapes[m]):
            values = masked_mean(values, length_mask(x.lengths, values.shape[1]), axis=1)
        errors = jnp.abs(self.decoders[m](code) - values.reshape(len(values), -1))
        return masked_mean(errors.mean(1), x.present)


def _is_pooled(shape: tuple[int | None, ...]) -> bool:
    large = len(shape) > 1 and math.prod(n or 1 for n in shape) > LARGEST_REBUILT
    return shape[0] is None or large


def objective(
    settings: Ita, model: ItaModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    source, target = batch.streams["source"], batch.streams["target"]
    inputs = [batch.inputs[name] for name in model.classifier.modalities]
    shared = model.classifier.encode(batch.inputs, rngs)
    private = [
        zero_masked(encoder(x, rngs), x.present)
        for encoder, x in zip(model.encoders, inputs, strict=True)
    ]
    errors = [model.reconstruction(m, shared[m] + private[m], x) for m, x in enumerate(inputs)]
    z, r = jnp.concatenate(shared, 1), jnp.concatenate(private, 1)
    domain = jnp.concatenate([jnp.zeros_like(source.domain), 1 + target.domain])
    guesses = model.domain_head(reverse_gradient(z, settings.reversal))
    damped = reverse_gradient(target.of(z), -settings.encoder_entropy)
    terms = task_term(model.classifier.fused(source.of(z), rngs), batch) | {
        "reconstruction": jnp.stack(errors).mean(),
        "domain": losses.cross_entropy(guesses, domain),
        "private_domain": losses.cross_entropy(jax.lax.stop_gradient(model.domain_head)(r), domain),
        "entropy": losses.entropy(jax.nn.softmax(model.classifier.fused(damped, rngs))).mean(),
    }
    return weighted(terms, vars(settings))


def target_stages(settings: Ita, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    model = partial(ItaModel, 1 + len(task.targets))
    return adaptation_stage("ita", settings, recipe, task, objective, model)


METHOD = Method(("grid",), Ita(), target_stages)
