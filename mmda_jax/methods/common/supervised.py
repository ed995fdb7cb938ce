"""Plain supervised training of the fused head and the encoders."""

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Batch, Metrics
from mmda_jax.losses import cross_entropy
from mmda_jax.models.classifier import Model


def supervised(
    settings: object, model: Model, batch: Batch, rngs: nnx.Rngs, progress: jax.Array
) -> tuple[jax.Array, Metrics]:
    """The mean over streams, all of them labelled, of the fused head's cross-entropy."""
    logits = model.classifier(batch.inputs, rngs)
    terms = {name: cross_entropy(s.of(logits), s.labels) for name, s in batch.streams.items()}
    return jnp.stack(list(terms.values())).mean(), terms
