"""Training on soft targets, and the restyled rows on which CCL's experts must agree."""

import jax
import jax.numpy as jnp
import optax

from mmda_jax.ops.masked import zero_masked
from mmda_jax.ops.normalise import moments
from mmda_jax.ops.precision import widen
from mmda_jax.ops.rows import kept_rows


def teacher_divergence(teacher_logits: jax.Array, logits: jax.Array) -> jax.Array:
    """`KL(softmax(teacher) || softmax(logits))` along the last axis. The teacher is fixed."""
    teacher = jax.nn.log_softmax(widen(jax.lax.stop_gradient(teacher_logits)))
    logits = widen(logits)
    return jnp.sum(jnp.exp(teacher) * (teacher - logits), -1) + jax.nn.logsumexp(logits, -1)


def mixup_cross_entropy(
    logits: jax.Array, first: jax.Array, second: jax.Array, share: jax.Array
) -> jax.Array:
    """`mean(share CE(first) + (1 - share) CE(second))`; labels and shares have shape [rows]."""
    as_first, as_second = (
        optax.softmax_cross_entropy_with_integer_labels(widen(logits), labels)
        for labels in (first, second)
    )
    return jnp.mean(share * as_first + (1 - share) * as_second)


def restyle(
    features: jax.Array, domain: jax.Array, mask: jax.Array | None = None, *, domains: int
) -> jax.Array:
    """Every row as if from each domain k: `(x - mean_own) std_k / std_own + mean_k`.

    The moments are per column and carry no gradient, and `std = sqrt(variance + 1e-5)`. A row
    stays as it is where either domain has fewer than two rows.

    Args:
        features: Shape [rows, dim].
        domain: Each row's domain, shape [rows].
        mask: True for rows that count, shape [rows]. The others come back as zeros.
        domains: The number of domains; static under `jax.jit`.

    Returns:
        Shape [domains, rows, dim].
    """
    features, mask = kept_rows(features, mask)
    members = (domain == jnp.arange(domains)[:, None]) & mask
    mean, variance = jax.vmap(moments, (None, 0))(jax.lax.stop_gradient(features), members)
    std, known = jnp.sqrt(variance + 1e-5), members.sum(1) >= 2
    plain = zero_masked((features - mean[domain]) / std[domain], mask)
    changes = known[:, None] & known[domain] & mask
    return jnp.where(changes[..., None], plain * std[:, None] + mean[:, None], features)
