"""DADA (Ren et al. 2024): align two domains and their mixture, by domain and by class.

The original aligns embeddings with class proxies. Putting the target in the proxies' place is a
reconstruction, and gradient reversal replaces the original's alternating steps.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics, Stage, Task, require, require_at_least
from mmda_jax.methods.common.adversary import auxiliary_head, fused_pass, fused_width, sides
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model
from mmda_jax.ops.normalise import l2_normalise
from mmda_jax.ops.reversal import ramp, reverse_gradient


@dataclass(frozen=True)
class Dada:
    """The weights, which the original sets to 1 - eta, eta and eta, and the mixture.

    Attributes:
        domain: Telling source, mixture and target apart.
        category: The class critic's cross-entropy on the source.
        discrepancy: The nuclear discrepancy of its predictions on source and mixture.
        mix_alpha, mix_beta: The Beta distribution of the target's share in each step's mixture.
    """

    domain: float = 0.99
    category: float = 0.01
    discrepancy: float = 0.01
    mix_alpha: float = 2.0
    mix_beta: float = 1.0

    def __post_init__(self) -> None:
        require_at_least(0, self, *vars(self))
        require(min(self.mix_alpha, self.mix_beta) > 0, "mix_alpha and mix_beta must be above 0.")


class DadaModel(Model):
    """Adds a critic of the three domains and one of the classes."""

    def __init__(self, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        self.domain_critic = auxiliary_head(fused_width(self), 3, rngs)
        self.class_critic = auxiliary_head(fused_width(self), self.blueprint.classes, rngs)


def objective(
    settings: Dada, model: DadaModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    z, _, terms = fused_pass(model, batch, rngs)
    source, target = sides(z, batch)
    share = jax.random.beta(rngs(), settings.mix_alpha, settings.mix_beta)
    three = l2_normalise(jnp.stack([source, (1 - share) * source + share * target, target]))
    opposed = reverse_gradient(three, ramp(progress))
    guesses = model.domain_critic(opposed).reshape(-1, 3)
    classes = model.class_critic(three[0])
    terms |= {
        "domain": 3 * losses.cross_entropy(guesses, jnp.repeat(jnp.arange(3), len(source))),
        "category": 2 * losses.cross_entropy(classes, batch.streams["source"].labels),
        "discrepancy": losses.nuclear_discrepancy(*model.class_critic(opposed[:2])) / 2,
    }
    return weighted(terms, vars(settings) | {"discrepancy": -settings.discrepancy})


def target_stages(settings: Dada, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    return adaptation_stage("dada", settings, recipe, task, objective, DadaModel)


METHOD = Method(("grid",), Dada(), target_stages)
