"""MuSACo's first stage: learn the classes from all source subjects, and not who they are."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx
from jax.lax import stop_gradient

from mmda_jax import losses
from mmda_jax.core import (
    Batch,
    Group,
    Metrics,
    Sources,
    Stage,
    Stream,
    Update,
    require_at_least,
    require_choice,
)
from mmda_jax.methods.common.plans import Pool, uniform_plan
from mmda_jax.methods.common.schedule import Optimizer, Schedule
from mmda_jax.methods.common.supervised import unimodal_loss, weighted
from mmda_jax.models.classifier import CoTrainingModel, Model, new_class_heads
from mmda_jax.models.knife import Knife


@dataclass(frozen=True)
class Disentangle:
    """The source losses beyond classification.

    Attributes:
        knife: What the encoder minimises. "mi": max(H(h) - H(h|id), 0) on standardised h.
            "literal": H(h) + H(h|id) on raw h, as the supplement prints it. "off": nothing.
        knife_weight: The weight of that term per dimension of h. Diagonal mixtures count
            correlated dimensions many times over, so the estimate grows with the width.
        id_head: "confusion" pushes the identity head's output towards uniform. "probe" only
            fits the head. "condition" gives its prediction to KNIFE in place of the identity.
        components, hidden, layers, full, rate: KNIFE's mixtures, MLPs, covariances and Adam rate.
        detach_fused: True trains the fused head on fixed embeddings, so that each encoder
            learns from its own class head alone.
    """

    knife: str = "mi"
    knife_weight: float = 1.0
    id_head: str = "confusion"
    confusion_weight: float = 0.1
    components: int = 10
    hidden: int = 512
    layers: int = 3
    full: bool = False
    rate: float = 0.01
    detach_fused: bool = True

    def __post_init__(self) -> None:
        require_choice("knife", self.knife, ("mi", "literal", "off"))
        require_choice("id_head", self.id_head, ("confusion", "probe", "condition"))
        require_at_least(0, self, "knife_weight", "confusion_weight", "rate", "layers")
        require_at_least(1, self, "components", "hidden")


class SourceModel(CoTrainingModel):
    """Adds an identity head and a KNIFE estimator per modality. Later stages drop both."""

    def __init__(
        self, previous: Model, sources: Sources, settings: Disentangle, rngs: nnx.Rngs
    ) -> None:
        widths, subjects = previous.classifier.widths, len(sources.domains)
        super().__init__(previous, new_class_heads(previous, rngs))
        self.identity_heads = nnx.List(self.new_head(w, subjects, rngs) for w in widths)
        self.estimators = nnx.List(
            Knife(
                width,
                subjects,
                components=settings.components,
                hidden=settings.hidden,
                layers=settings.layers,
                full=settings.full,
                rngs=rngs,
            )
            for width in (widths if settings.knife != "off" else [])
        )


def objective(
    settings: Disentangle, model: SourceModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    """One loss for all parts; `stop_gradient` routes each term to those that it trains."""
    source = batch.streams["source"]
    embeddings = model.classifier.encode(batch.inputs, rngs)
    fused_input = stop_gradient(embeddings) if settings.detach_fused else embeddings
    per_modality = [
        _identity_terms(settings, model, m, z, source, rngs) for m, z in enumerate(embeddings)
    ]
    terms = jax.tree.map(lambda *values: sum(values), *per_modality)
    terms["fused"] = losses.cross_entropy(model.classifier.fuse(fused_input, rngs), source.labels)
    terms["unimodal"] = unimodal_loss(model.unimodal(embeddings, rngs), source)
    weights = {"knife": settings.knife_weight, "confusion": settings.confusion_weight, "mi": 0}
    loss, _ = weighted(terms, weights)
    # The literal loss can fall merely by shrinking the embeddings, which this would show.
    return loss, terms | {"feature_scale": jnp.concatenate(embeddings, 1).std(0).mean()}


def _identity_terms(
    settings: Disentangle,
    model: SourceModel,
    m: int,
    z: jax.Array,
    source: Stream,
    rngs: nnx.Rngs,
) -> Metrics:
    head, subject, mask = model.identity_heads[m], source.domain, source.having(m)
    guess = head(stop_gradient(z), rngs)
    terms = {"identity_fit": losses.cross_entropy(guess, subject, mask)}
    if settings.id_head == "confusion":
        terms["confusion"] = losses.identity_confusion_loss(stop_gradient(head)(z), mask)
    if settings.knife == "off":
        return terms

    estimator = model.estimators[m]
    if settings.id_head == "condition":
        conditional = estimator.conditional(stop_gradient(jax.nn.softmax(guess)))
    else:
        conditional = estimator.given_subjects(subject)
    mixtures = (estimator.marginal(), conditional)
    x = losses.standardise(z, mask) if settings.knife == "mi" else z
    fits = [losses.knife_entropy(stop_gradient(x), mixture, mask) for mixture in mixtures]
    marginal, given = (losses.knife_entropy(x, q, mask) for q in stop_gradient(mixtures))
    penalty = jax.nn.relu(marginal - given) if settings.knife == "mi" else marginal + given
    return terms | {
        "knife_fit": fits[0] + fits[1],
        "knife": penalty / z.shape[1],
        "mi": fits[0] - fits[1],
    }


def source_stage(settings: Disentangle, schedule: Schedule, sources: Sources) -> Stage:
    """The stage from which every method of the subject setting starts."""
    pool = Pool.of(sources.domains)
    shape = schedule.shape(len(pool))
    estimators = nnx.PathContains("estimators")
    groups = [Group(nnx.Not(estimators), schedule.optimizer)]
    if settings.knife != "off":
        groups.append(Group(estimators, Optimizer(rate=settings.rate, momentum=0.5)))
    return Stage(
        name="source",
        settings=settings,
        epochs=schedule.epochs,
        steps_per_epoch=shape[0],
        init=lambda previous, rngs: (SourceModel(previous, sources, settings, rngs), {}),
        plan=uniform_plan(shape, source=pool),
        updates=(Update(objective, tuple(groups)),),
    )
