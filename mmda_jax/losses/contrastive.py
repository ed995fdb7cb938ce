"""Losses that pick a row's positives from among all other rows: PCL, SupCon and CMSDA's."""

import jax
import jax.numpy as jnp

from mmda_jax.ops.masked import masked_mean
from mmda_jax.ops.normalise import l2_normalise
from mmda_jax.ops.precision import widen
from mmda_jax.ops.softmax import masked_log_softmax


def probabilistic_contrastive_loss(
    weak_logits: jax.Array, strong_logits: jax.Array, *, scale: float = 7.0
) -> jax.Array:
    """PCL (Li et al. 2021): InfoNCE on class probabilities, which are not L2-normalised.

    With q the softmax of both views' rows, and i+ the other view of row i:

        mean_i(log sum_{j != i} exp(scale q_i . q_j) - scale q_i . q_i+)

    Args:
        weak_logits: Shape [rows, classes].
        strong_logits: The same rows under another augmentation.
    """
    q = jax.nn.softmax(widen(jnp.concatenate([weak_logits, strong_logits])))
    sample = jnp.tile(jnp.arange(len(weak_logits)), 2)
    return _picking_losses(scale * q @ q.T, sample, sample).mean()


def supervised_contrastive_loss(
    features: jax.Array, labels: jax.Array, *, temperature: float = 0.1
) -> jax.Array:
    """SupCon (Khosla et al. 2020): a row's positives are the other rows with its label.

    A row with no positive adds zero and still counts in the mean. The authors' code multiplies
    the result by `temperature / 0.07`; this does not.

    Args:
        features: Shape [rows, dim]; they are L2-normalised here. Stack several views as rows.
        labels: Integers, shape [rows].
    """
    return _picking_losses(_cosines(features) / temperature, labels, labels).mean()


def mixup_contrastive_loss(
    features: jax.Array,
    first: jax.Array,
    second: jax.Array,
    share: jax.Array,
    *,
    temperature: float = 0.1,
) -> jax.Array:
    """CMSDA's SupCon for mixed rows (Scalbert et al. 2021).

    As a positive, a row has the label with the larger share. As an anchor it has both, each
    weighted by its share.

    Args:
        features: Shape [rows, dim]; they are L2-normalised here.
        first: The label of each row's first ingredient, shape [rows].
        second: That of the second.
        share: The first ingredient's share in [0, 1], shape [rows].
    """
    scores, dominant = _cosines(features) / temperature, jnp.where(share >= 0.5, first, second)
    as_first, as_second = (_picking_losses(scores, own, dominant) for own in (first, second))
    return jnp.mean(share * as_first + (1 - share) * as_second)


def _cosines(features: jax.Array) -> jax.Array:
    unit = l2_normalise(features)
    return unit @ unit.T


def _picking_losses(scores: jax.Array, wanted: jax.Array, labels: jax.Array) -> jax.Array:
    """Per row, minus its mean log-softmax over the other rows whose label it wants."""
    others = ~jnp.eye(len(scores), dtype=bool)
    positives = others & (wanted[:, None] == labels)
    return -masked_mean(masked_log_softmax(scores, others), positives, axis=1)
