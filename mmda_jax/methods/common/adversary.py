"""What the methods with a source stream, a target stream and a domain critic share."""

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax import losses
from mmda_jax.core import Batch, Metrics
from mmda_jax.models.classifier import Model
from mmda_jax.models.layers import Head, HeadSpec


def auxiliary_head(inputs: int, outputs: int, rngs: nnx.Rngs) -> Head:
    """A network that only training uses: 128 hidden units, and no dropout or batch statistics."""
    return Head(inputs, outputs, HeadSpec(hidden=128, dropout=0.0), rngs)


def fused_width(model: Model) -> int:
    """The width of all modalities' embeddings, joined."""
    return sum(model.classifier.widths)


def fused_pass(model: Model, batch: Batch, rngs: nnx.Rngs) -> tuple[jax.Array, jax.Array, Metrics]:
    """The joined embeddings and logits of all rows, and the terms that `task_term` gives."""
    z = jnp.concatenate(model.classifier.encode(batch.inputs, rngs), 1)
    logits = model.classifier.fused(z, rngs)
    return z, logits, task_term(logits, batch)


def task_term(logits: jax.Array, batch: Batch) -> Metrics:
    """The term "task": the cross-entropy of the whole batch's logits on the stream "source"."""
    source = batch.streams["source"]
    return {"task": losses.cross_entropy(source.of(logits), source.labels, source.mask)}


def sides(x: jax.Array, batch: Batch) -> tuple[jax.Array, jax.Array]:
    """The rows of the streams "source" and "target"."""
    return batch.streams["source"].of(x), batch.streams["target"].of(x)
