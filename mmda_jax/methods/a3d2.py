"""A3D2 (Sun et al. 2025): align a drifting modality with the source and with an anchor modality.

The original has one fixed anchor. Here roles go by row: a target row's shifted modality drifts,
and its other modalities are the anchors.
"""

from dataclasses import dataclass
from itertools import permutations

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics, Stage, Task, require, require_at_least
from mmda_jax.methods.common.adversary import auxiliary_head, sides, task_term
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import unimodal_loss, weighted
from mmda_jax.models.classifier import Model
from mmda_jax.models.layers import Dense
from mmda_jax.ops.normalise import l2_normalise
from mmda_jax.ops.reversal import reverse_gradient


@dataclass(frozen=True)
class A3d2:
    """The terms' weights, and the transport's schedule.

    Attributes:
        unimodal: Each modality's own class head on the source.
        adversarial: Per modality, the source against the target rows in which it shifted.
        transport: From anchor to drifting modality, between embeddings and between predictions.
        transport_start: The share of training after which it acts.
        plan_momentum: The share of a transport plan that each step keeps.
    """

    unimodal: float = 0.1
    adversarial: float = 1.0
    transport: float = 1.0
    transport_start: float = 0.25
    plan_momentum: float = 0.95

    def __post_init__(self) -> None:
        require_at_least(0, self, *vars(self))
        for name in ("transport_start", "plan_momentum"):
            require(getattr(self, name) <= 1, f"{name} must be between 0 and 1.")


class TransportPlan(nnx.Variable):
    """The running mean of one pair of modalities' optimal plans."""


class A3d2Model(Model):
    """Per modality a class head and a discriminator; per ordered pair of them, two plans."""

    def __init__(self, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        widths, classes = self.classifier.widths, self.blueprint.classes
        require(
            len(set(widths)) == 1,
            f"A3D2 matches columns one to one, but the embeddings' widths are {widths}. "
            "Give all modalities one encoder.width.",
        )
        self.class_heads = nnx.List(Dense(width, classes, rngs) for width in widths)
        self.discriminators = nnx.List(auxiliary_head(w * classes, 1, rngs) for w in widths)
        self.pairs = tuple(permutations(range(len(widths)), 2))
        self.feature_plans, self.class_plans = (
            nnx.List(TransportPlan(jnp.eye(n) / n) for _ in self.pairs)
            for n in (widths[0], classes)
        )


def objective(
    settings: A3d2, model: A3d2Model, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    source, target = batch.streams["source"], batch.streams["target"]
    embeddings = model.classifier.encode(batch.inputs, rngs)
    fused = model.classifier.fuse(embeddings, rngs)
    unimodal = jnp.stack([head(z) for head, z in zip(model.class_heads, embeddings, strict=True)])
    unit = l2_normalise(jnp.stack(embeddings))
    present = True if target.present is None else target.present
    drifts, anchors = (target.conditions != 0) & present, (target.conditions == 0) & present

    def adversarial(m: int) -> jax.Array:
        joint = losses.multilinear_map(unit[m], jax.nn.softmax(fused))
        guesses = model.discriminators[m](reverse_gradient(joint, progress**2))[:, 0]
        return losses.domain_adversarial_loss(
            *sides(guesses, batch), source.having(m), drifts[:, m]
        )

    def transport(x: jax.Array, plans: nnx.List[TransportPlan]) -> jax.Array:
        total = jnp.zeros(())
        for (a, m), plan in zip(model.pairs, plans, strict=True):
            rows = anchors[:, a] & drifts[:, m]
            cost, plan[...] = losses.transport_loss(
                losses.column_costs(target.of(x[a]), target.of(x[m]), rows),
                plan[...],
                rows.any() & (progress >= settings.transport_start),
                momentum=settings.plan_momentum,
            )
            total += cost
        return total / (len(x) - 1)

    terms = task_term(fused, batch) | {
        "unimodal": unimodal_loss(unimodal, source),
        "adversarial": jnp.stack([adversarial(m) for m in range(len(unit))]).sum(),
        "transport": transport(unit, model.feature_plans)
        + transport(jax.nn.softmax(unimodal), model.class_plans),
    }
    return weighted(terms, vars(settings))


def target_stages(settings: A3d2, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    require(len(task.sources.modalities) >= 2, "A3D2 needs at least two modalities.")
    return adaptation_stage("a3d2", settings, recipe, task, objective, A3d2Model)


METHOD = Method(("grid",), A3d2(), target_stages)
