"""KNIFE: entropy and mutual information from learned Gaussian mixtures.

Pichler et al. 2022, "A Differential Entropy Estimator for Training Neural Networks".
`mmda_jax.models.knife.Knife` holds the parameters and produces the mixtures.
"""

import math

import jax
import jax.numpy as jnp

from mmda_jax.ops.masked import masked_mean, zero_masked
from mmda_jax.ops.mixture import Mixture
from mmda_jax.ops.normalise import moments
from mmda_jax.ops.precision import widen


def mixture_log_density(x: jax.Array, mixture: Mixture) -> jax.Array:
    """The log density of each row under a Gaussian mixture.

        u_k = (I + L_k) (exp(s_k) * (x - mean_k))
        log q(x) = logsumexp_k(log_softmax(logits)_k + sum(s_k) - |u_k|^2 / 2) - (dim / 2) ln(2 pi)

    The authors' code adds 1e-8 to each exp(s_k) before taking its log; this does not.

    Args:
        x: Points, shape [rows, dim].
        mixture: One mixture for all rows, or one per row.

    Returns:
        Nats, shape [rows].
    """
    dim = mixture.means.shape[-1]
    if x.ndim != 2 or x.shape[1] != dim:
        raise ValueError(f"x must be [rows, {dim}] to fit the mixture, got {x.shape}")
    logits, means, log_inverse_scales, triangles = jax.tree.map(widen, mixture)
    whitened = jnp.exp(log_inverse_scales) * (widen(x)[:, None] - means)
    if triangles is not None:
        # I + L has determinant 1, so the normaliser below is the diagonal one.
        whitened += jnp.einsum("...kij,...kj->...ki", jnp.tril(triangles, -1), whitened)
    joint = jax.nn.log_softmax(logits) + log_inverse_scales.sum(-1) - jnp.sum(whitened**2, -1) / 2
    return jax.nn.logsumexp(joint, -1) - dim / 2 * math.log(2 * math.pi)


def knife_entropy(x: jax.Array, mixture: Mixture, mask: jax.Array | None = None) -> jax.Array:
    """`-mean log q(x)`: in expectation an upper bound on the entropy. Minimise it to fit q.

    Args:
        x: Points, shape [rows, dim].
        mixture: A shared mixture gives the marginal entropy H(x). One per row, computed from
            that row's condition, gives the conditional entropy H(x | condition).
        mask: True for rows that count, shape [rows]. None keeps all.

    Returns:
        A scalar in nats; zero if no row counts.
    """
    if mixture.logits.ndim == 2:
        mixture = jax.tree.map(lambda field: zero_masked(field, mask), mixture)
    return -masked_mean(mixture_log_density(zero_masked(x, mask), mixture), mask)


def knife_mutual_information(
    x: jax.Array, marginal: Mixture, conditional: Mixture, mask: jax.Array | None = None
) -> jax.Array:
    """`H(x) - H(x | condition)`, both from `knife_entropy`.

    A difference of two upper bounds is no bound, and it can be negative. Fit the mixtures on
    the sum of the two entropies, never on this.

    Args:
        x: Points, shape [rows, dim].
        marginal: The mixture shared by all rows.
        conditional: One mixture per row.
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    return knife_entropy(x, marginal, mask) - knife_entropy(x, conditional, mask)


def standardise(x: jax.Array, mask: jax.Array | None = None, *, eps: float = 1e-5) -> jax.Array:
    """Each column as `(x - mean) / sqrt(variance + eps)` over the batch.

    KNIFE keeps every standard deviation within [1/e, e], so its input needs this scale. True
    mutual information is unchanged. The gradient passes through the mean and the variance.

    Args:
        x: Shape [rows, dim].
        mask: True for rows that count, shape [rows]. The others come back as zeros.
        eps: Keeps a constant column at zero.
    """
    mean, variance = moments(x, mask)
    return zero_masked(widen(x) - mean, mask) * jax.lax.rsqrt(variance + eps)
