"""Supervised terms, and the weighted sum that makes terms a loss."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Batch, Metrics, Stream
from mmda_jax.losses import cross_entropy
from mmda_jax.models.classifier import Model


def supervised(
    settings: object, model: Model, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    """The mean over streams, all of them labelled, of the fused head's cross-entropy."""
    logits = model.classifier(batch.inputs, rngs)
    terms = {name: cross_entropy(s.of(logits), s.labels) for name, s in batch.streams.items()}
    return jnp.stack(list(terms.values())).mean(), terms


def unimodal_loss(logits: jax.Array, stream: Stream) -> jax.Array:
    """The cross-entropies of the batch's logits [modalities, rows, classes] on a stream, summed."""
    terms = [
        cross_entropy(stream.of(x), stream.labels, stream.having(m)) for m, x in enumerate(logits)
    ]
    return jnp.stack(terms).sum()


def weighted(terms: Metrics, weights: Mapping[str, float]) -> tuple[jax.Array, Metrics]:
    """An objective's result: the terms' sum, with weight 1 for those not named, and the terms."""
    return jnp.stack([weights.get(name, 1) * term for name, term in terms.items()]).sum(), terms
