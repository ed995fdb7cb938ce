"""CCL (Isobe et al. 2021): one expert per target, made to agree, and distilled into one student.

A reconstruction from the abstract, which describes a segmentation method. Here the experts are
heads on shared encoders, and the fused head is the student.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics, Stage, Task, require_at_least
from mmda_jax.methods.common.adversary import auxiliary_head, sides, task_term
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Model
from mmda_jax.models.layers import Head
from mmda_jax.ops.masked import masked_mean
from mmda_jax.ops.reversal import ramp, reverse_gradient

ROUNDING = 1e-3


@dataclass(frozen=True)
class Ccl:
    """The terms' weights. `consistency` and `distillation` ramp up to theirs.

    Attributes:
        experts: Each expert's cross-entropy on the source.
        adversarial: Each expert's predictions, on the source against its own target.
        consistency: An expert's agreement with another's on that one's rows, restyled as its own.
        distillation: The student's agreement with each expert on its target.
        tying: The L1 distance of each expert's parameters from the student's.
    """

    experts: float = 1.0
    adversarial: float = 1.0
    consistency: float = 1.0
    distillation: float = 1.0
    tying: float = 0.001

    def __post_init__(self) -> None:
        require_at_least(0, self, *vars(self))


class CclModel(Model):
    """Per target: an expert that starts as a copy of the student, and its discriminator."""

    def __init__(self, targets: int, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(previous.classifier, previous.blueprint)
        self.experts = nnx.List(nnx.clone(self.classifier.fused) for _ in range(targets))
        self.discriminators = nnx.List(
            auxiliary_head(self.blueprint.classes, 1, rngs) for _ in range(targets)
        )


def _distance(expert: Head, student: Head) -> jax.Array:
    # The heads start equal, where the sign in a plain L1 gradient would be rounding noise.
    huber = partial(optax.huber_loss, delta=ROUNDING)
    gaps = jax.tree.map(huber, nnx.state(expert, nnx.Param), nnx.state(student, nnx.Param))
    return optax.tree.sum(gaps) / ROUNDING


def objective(
    settings: Ccl, model: CclModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    target, count, strength = batch.streams["target"], len(model.experts), ramp(progress)
    members = target.domain == jnp.arange(count)[:, None]
    embeddings = model.classifier.encode(batch.inputs, rngs)
    z = jnp.concatenate(embeddings, 1)
    student = model.classifier.fused(z, rngs)
    experts = [expert(z, rngs) for expert in model.experts]
    teacher = jnp.stack([*map(target.of, experts)])[target.domain, jnp.arange(len(target))]

    def adversarial(k: int) -> jax.Array:
        opposed = reverse_gradient(jax.nn.softmax(experts[k]), strength)
        guesses = sides(model.discriminators[k](opposed)[:, 0], batch)
        return losses.domain_adversarial_loss(*guesses, target_mask=members[k])

    def by_target(logits: jax.Array) -> jax.Array:
        """The mean divergence from each target's expert, on that target's rows."""
        divergences = losses.teacher_divergence(teacher, logits)
        return jax.vmap(masked_mean, (None, 0))(divergences, members)

    styles = [
        losses.restyle(target.of(z_m), target.domain, target.having(m), domains=count)
        for m, z_m in enumerate(embeddings)
    ]
    restyled = zip(model.experts, jnp.concatenate(styles, -1), strict=True)
    disagreement = jnp.stack([by_target(expert(rows, rngs)) for expert, rows in restyled])
    enough = members.sum(1) >= 2
    pairs = enough[:, None] & enough & ~jnp.eye(count, dtype=bool)
    terms = task_term(student, batch) | {
        "experts": jnp.stack([task_term(logits, batch)["task"] for logits in experts]).mean(),
        "adversarial": jnp.stack([adversarial(k) for k in range(count)]).mean(),
        "consistency": masked_mean(disagreement.ravel(), pairs.ravel()),
        "distillation": by_target(target.of(student)).mean(),
        "tying": jnp.stack([_distance(e, model.classifier.fused) for e in model.experts]).mean(),
    }
    ramped = {name: strength * getattr(settings, name) for name in ("consistency", "distillation")}
    return weighted(terms, vars(settings) | ramped)


def target_stages(settings: Ccl, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    model = partial(CclModel, len(task.targets))
    return adaptation_stage("ccl", settings, recipe, task, objective, model)


METHOD = Method(("grid",), Ccl(), target_stages)
