"""Braid: label the target by consensus, then train on modalities recombined across rows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import (
    Batch,
    Draw,
    Infer,
    Inputs,
    Memo,
    Metrics,
    Stage,
    Task,
    require,
    require_at_least,
)
from mmda_jax.methods.common.adversary import sides
from mmda_jax.methods.common.consensus import balance, contrast, spread
from mmda_jax.methods.common.method import Method, Recipe, adaptation_stage
from mmda_jax.methods.common.plans import Pool
from mmda_jax.methods.common.pseudo_labels import pseudo_label_memo, relabel
from mmda_jax.methods.common.supervised import weighted
from mmda_jax.models.classifier import Classifier, CoTrainingModel, Model, new_class_heads
from mmda_jax.ops.masked import zero_masked

RAMP = 0.4  # The share of a grid's training over which the votes come to count in full.
AVERAGE_FROM = 0.75  # Late, so that a short stage keeps no trace of its first weights.
SHIFTED_VOTE = 0.5
SHIFTED_ODDS = 5.0
UNUSED = {"grid": ("revotes", "alignment"), "subjects": ("vetting",)}  # Settings, by protocol.


@dataclass(frozen=True)
class Braid:
    """Each part is off at 0.

    Attributes:
        neighbours: How many nearest rows may share their evidence.
        balance: How hard the votes are pulled towards the source's class shares, up to 1.
        vetting: In a grid, the share of the source that is held back during the ramp, to learn
            which modalities can teach at all.
        revotes: For a new subject, how often the model votes again as it adapts.
        alignment: For a new subject, the weight of the MMD to the sources' embeddings.
        recombination: The weight of the loss on recombined rows.
        smoothing: Label smoothing, which keeps one head from outvoting the others.
        averaging: The decay per step of the weights' moving average, which predicts.
    """

    neighbours: int = 5
    balance: float = 0.85
    vetting: float = 0.1
    revotes: int = 3
    alignment: float = 1.0
    recombination: float = 1.0
    smoothing: float = 0.1
    averaging: float = 0.98

    def __post_init__(self) -> None:
        require_at_least(0, self, *vars(self))
        require(self.balance <= 1, "balance must be at most 1.")
        for name in ("vetting", "smoothing", "averaging"):
            require(getattr(self, name) < 1, f"{name} must be below 1.")


class Average(nnx.Variable):
    """The moving average of the classifier's arrays."""


class BraidModel(CoTrainingModel):
    def __init__(self, previous: Model, rngs: nnx.Rngs) -> None:
        super().__init__(
            previous, getattr(previous, "class_heads", None) or new_class_heads(previous, rngs)
        )
        self.average = Average(_arrays(self.classifier))


def _arrays(classifier: Classifier) -> list[jax.Array]:
    return jax.tree.leaves(nnx.state(classifier))


def averaged(settings: Braid, model: BraidModel) -> Classifier:
    graph, state = nnx.split(model.classifier)
    return nnx.merge(
        graph, jax.tree.unflatten(jax.tree.structure(state), model.average.get_value())
    )


def recombine(
    key: jax.Array, z: list[jax.Array], labels: jax.Array, odds: jax.Array
) -> list[jax.Array]:
    """For each row, takes each modality's embedding from a random row with a like label.

    Args:
        labels: Soft labels times their weights, shape [rows, classes].
        odds: How readily each row lends each modality, [modalities, rows]. Where it is 0 the row
            lacks the modality, and so does its recombination.
    """
    alike = (labels / jnp.maximum(labels.sum(1, keepdims=True), 1e-6)) @ labels.T
    lenders = jax.random.categorical(key, jnp.log((alike**2 + 1e-9) * odds[:, None] + 1e-30))
    return [zero_masked(z_m[lenders[m]], odds[m] > 0) for m, z_m in enumerate(z)]


def objective(
    settings: Braid, model: BraidModel, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    source, target, classes = (
        batch.streams["source"],
        batch.streams["target"],
        model.blueprint.classes,
    )
    current = jax.lax.stop_gradient(_arrays(model.classifier))
    decay = jnp.where(progress < AVERAGE_FROM, 0, settings.averaging)
    model.average.set_value(optax.incremental_update(current, model.average.get_value(), 1 - decay))

    labels = jnp.concatenate([jax.nn.one_hot(source.labels, classes), target.labels])
    smoothed = labels + settings.smoothing * (labels.mean(1, keepdims=True) - labels)

    def loss(logits: jax.Array, present: jax.Array | None = None) -> jax.Array:
        return zero_masked(optax.softmax_cross_entropy(logits, smoothed), present).sum() / len(
            source
        )

    z = model.classifier.encode(batch.inputs, rngs)
    shifted = jnp.concatenate([source.conditions, target.conditions]) > 0
    odds = jnp.stack([*map(zero_masked, jnp.where(shifted.T, SHIFTED_ODDS, 1), batch.present)])
    terms = {
        "fused": loss(model.classifier.fuse(z, rngs)),
        "unimodal": jnp.stack([*map(loss, model.unimodal(z, rngs), batch.present)]).sum(),
        "recombination": loss(model.classifier.fuse(recombine(rngs(), z, labels, odds), rngs)),
    }
    if settings.alignment:
        terms["alignment"] = losses.mmd(*sides(jnp.concatenate(z, 1), batch))
    return weighted(terms, vars(settings))


def _opinions(model: BraidModel, inputs: Inputs) -> tuple[jax.Array, list[jax.Array]]:
    """Log-probabilities [rows, modalities + 1, classes], the fused head's last; and embeddings.

    They are NaN where a row lacks the modality.
    """
    z = model.classifier.encode(inputs)
    present = [inputs[name].present for name in model.classifier.modalities]
    logits = [
        x if has is None else jnp.where(has[:, None], x, jnp.nan)
        for x, has in zip(model.unimodal(z), present, strict=True)
    ]
    return jax.nn.log_softmax(jnp.stack([*logits, model.classifier.fuse(z)], 1)), z


def teaching_weights(predicted: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Per modality, 1 if it beats chance by half as much as the best does, falling to 0 at chance.

    Args:
        predicted: Each modality's classes for rows that it has not trained on, [rows, modalities].
    """
    shares = np.bincount(labels, minlength=classes) / len(labels)
    margins = (predicted == labels[:, None]).mean(0) - shares[predicted].mean(0)
    return (2 * margins / max(margins.max(), 1e-6)).clip(0, 1).astype(np.float32) ** 2


def refresh(settings: Braid, task: Task, epochs: int, memo: Memo, infer: Infer, epoch: int) -> Memo:
    """A trained source model votes a few times. A grid's model is new, and votes every epoch."""
    grid, classes = task.targets[0].shifts > 0, task.sources.classes
    due = epoch % math.ceil(epochs / (settings.revotes + 1)) == 0
    ramp = min(epoch / epochs / RAMP, 1) if grid else float(due)
    if ramp == 0:
        return memo
    source, target = Pool.of(task.sources.domains), Pool.of(task.targets)
    labels, held = np.asarray(source.labels), memo["held_back"]
    if held.any():
        predicted = infer(_opinions, source.rows[held])[0][:, :-1].argmax(2)
        teaches = teaching_weights(predicted, labels[held], classes)
        memo = memo | {"teaches": teaches, "held_back": held & (ramp < 1)}
    shares = source.class_counts(classes) / len(source)
    opinions, embeddings = infer(_opinions, target.rows)
    votes = np.zeros_like(memo["votes"])
    for d, domain in enumerate(task.targets):
        own, clean = target.domain == d, np.equal(domain.conditions, 0)
        says = np.append(memo["teaches"] * np.where(clean, 1, SHIFTED_VOTE * ramp), not grid)
        says = says if grid else says / says.sum()
        votes[own] = _vote(settings, says, opinions[own], [z[own] for z in embeddings], shares)
    votes = (votes + memo["votes"]) / 2 if memo["votes"].any() else votes
    sharpened = votes**2 / (votes**2).sum(1, keepdims=True)
    weights = ramp * sharpened.max(1, keepdims=True)
    memo = relabel(memo, epoch, votes.argmax(1), weights[:, 0] > 0.5)
    return memo | {"votes": votes, "soft_labels": weights * sharpened}


def _vote(
    settings: Braid,
    says: np.ndarray,
    opinions: np.ndarray,
    embeddings: list[np.ndarray],
    shares: np.ndarray,
) -> np.ndarray:
    """One target's class probabilities, from its heads' opinions weighted by `says`."""
    known = shares > 0  # No head has learned a class that the source lacks.
    # Every head has learned the source's shares, which `balance` counts once.
    likelihoods = says @ np.nan_to_num(opinions[..., known] - np.log(shares[known]))
    evidence = spread(contrast(likelihoods), embeddings, settings.neighbours)
    # The shares of a small target stray further by chance.
    strength = settings.balance * len(opinions) / (len(opinions) + known.sum())
    votes = np.zeros((len(opinions), len(shares)))
    votes[:, known] = balance(evidence, shares[known], strength)
    return votes


def target_stages(settings: Braid, recipe: Recipe, task: Task) -> tuple[Stage, ...]:
    source, target, shape = Pool.of(task.sources.domains), Pool.of(task.targets), recipe.shape(task)

    def plan(memo: Memo, rng: np.random.Generator) -> dict[str, Draw]:
        sources = source.draw(rng, shape, ~memo["held_back"])
        return {"source": sources, "target": target.labelled(memo["soft_labels"]).draw(rng, shape)}

    epochs, none = recipe.train.epochs, np.zeros((len(target), task.sources.classes), np.float32)
    settings = replace(settings, **dict.fromkeys(UNUSED[recipe.protocol], 0))
    held = int(settings.vetting * len(source))
    return adaptation_stage(
        "braid",
        settings,
        recipe,
        task,
        objective,
        BraidModel,
        plan=plan,
        memo=pseudo_label_memo(epochs, len(target))
        | {
            "votes": none,
            "soft_labels": none,
            "held_back": np.random.default_rng(0).permutation(len(source)) < held,
            "teaches": np.ones(len(task.sources.modalities), np.float32),
        },
        refresh=partial(refresh, settings, task, epochs),
    )


METHOD = Method(("grid", "subjects"), Braid(), target_stages, classifier=averaged)
