"""Variational bounds on mutual information, in nats, as surveyed by Poole et al. 2019.

Row i of a batch is a joint sample (x_i, y_i). A critic gives `scores[i, j] = T(x_i, y_j)`. In the
formulas `pos` is the mean over the diagonal and `neg` the mean over i != j. Maximise lower bounds
and minimise upper ones. A bound that needs negatives is zero when fewer than two rows count.
"""

import math

import jax
import jax.numpy as jnp

from mmda_jax.ops.masked import masked_mean, zero_masked
from mmda_jax.ops.normalise import moments
from mmda_jax.ops.precision import widen
from mmda_jax.ops.rows import kept_rows
from mmda_jax.ops.softmax import log_mean_exp


def likelihood_bound(
    log_likelihood: jax.Array, entropy: jax.Array | float, mask: jax.Array | None = None
) -> jax.Array:
    """The Barber-Agakov lower bound for any decoder: `H(y) + mean log q(y | x)`.

    Tight when q is the true conditional. For class labels see `barber_agakov_bound`.

    Args:
        log_likelihood: `log q(y_i | x_i)`, shape [rows].
        entropy: H(y), a scalar.
        mask: True for rows that count, shape [rows]. With none, the bound is zero.
    """
    return masked_mean(entropy + widen(log_likelihood), mask)


def infonce_bound(scores: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The InfoNCE lower bound: `mean_i(T[i, i] - logsumexp_j T[i, j]) + ln rows`.

    Van den Oord et al. 2018. It has low variance but never exceeds ln rows.

    Args:
        scores: The critic on all pairs, shape [rows, rows].
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    scores, mask = _kept_pairs(scores, mask)
    return masked_mean(jnp.diag(scores) - log_mean_exp(scores, mask), mask)


def nwj_bound(scores: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The lower bound of Nguyen, Wainwright and Jordan 2010: `pos T - neg exp(T - 1)`.

    Its variance grows exponentially with the information. Past `neg exp(T - 1) = e^30` the
    exponential continues as its tangent, so a diverged critic still gets a finite gradient.

    Args:
        scores: The critic on all pairs, shape [rows, rows].
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    positive, log_negative, enough = _critic_terms(scores, mask)
    exponent = log_negative - 1
    capped = jnp.minimum(exponent, 30)
    return jnp.where(enough, positive - jnp.exp(capped) * (1 + (exponent - capped)), 0)


def donsker_varadhan_bound(scores: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """The Donsker-Varadhan estimate: `pos T - ln neg exp(T)`.

    A lower bound only in the limit: the log of a batch mean biases it upward.

    Args:
        scores: The critic on all pairs, shape [rows, rows].
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    positive, log_negative, enough = _critic_terms(scores, mask)
    return jnp.where(enough, positive - log_negative, 0)


def gaussian_log_likelihood(
    y: jax.Array, mean: jax.Array, log_variance: jax.Array, mask: jax.Array | None = None
) -> jax.Array:
    """`log q(y_i | x_i)` for a diagonal Gaussian q. Maximise its mean to fit q.

    Args:
        y: Shape [rows, dim].
        mean: The mean of q given each row's x, shape [rows, dim].
        log_variance: Its log variance, shape [rows, dim].
        mask: True for rows that count, shape [rows]. The others come back as zeros.

    Returns:
        Shape [rows].
    """
    y, mean, log_variance = (zero_masked(widen(a), mask) for a in (y, mean, log_variance))
    terms = (y - mean) ** 2 * jnp.exp(-log_variance) + log_variance + math.log(2 * math.pi)
    return zero_masked(-terms.sum(-1) / 2, mask)


def gaussian_club_bound(
    y: jax.Array, mean: jax.Array, log_variance: jax.Array, mask: jax.Array | None = None
) -> jax.Array:
    """CLUB for a diagonal Gaussian q: `pos log q(y_i | x_i) - neg log q(y_j | x_i)`.

    Cheng et al. 2020. An upper bound only if q is the true conditional: fit q by
    `gaussian_log_likelihood` on detached inputs, and freeze it while minimising this. The authors'
    code counts i = j among the negatives, which scales the result by (rows - 1) / rows. It also
    passes the log variance through tanh; that is left to the caller.

    Args:
        y: Shape [rows, dim].
        mean: The mean of q given each row's x, shape [rows, dim].
        log_variance: Its log variance, shape [rows, dim].
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    y, mask = kept_rows(y, mask)
    mean, log_variance = (zero_masked(widen(a), mask) for a in (mean, log_variance))
    # The mean over j of (y_j - mean_i)^2 follows from y's moments, so no pairs are formed.
    centre, variance = moments(y, mask)
    gaps = (variance + (centre - mean) ** 2 - (y - mean) ** 2) * jnp.exp(-log_variance)
    return _without_own_pair(gaps.sum(-1) / 2, mask)


def softmax_club_bound(
    logits: jax.Array, labels: jax.Array, mask: jax.Array | None = None
) -> jax.Array:
    """`gaussian_club_bound` for class labels, with q the softmax of `logits`.

    Fit q by `cross_entropy` on detached inputs.

    Args:
        logits: Shape [rows, classes].
        labels: Integers, shape [rows].
        mask: True for rows that count, shape [rows]. None keeps all.
    """
    logits, mask = kept_rows(logits, mask)
    one_hot = jax.nn.one_hot(labels, logits.shape[-1], dtype=logits.dtype)
    gaps = (one_hot - masked_mean(one_hot, mask)) * jax.nn.log_softmax(logits)
    return _without_own_pair(gaps.sum(-1), mask)


def _without_own_pair(gaps: jax.Array, mask: jax.Array) -> jax.Array:
    """`pos - neg`, from each row's own term minus its mean over all columns, itself included."""
    count = mask.sum()
    return jnp.where(count > 1, zero_masked(gaps, mask).sum() / jnp.maximum(count - 1, 1), 0)


def _kept_pairs(scores: jax.Array, mask: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    if scores.ndim != 2 or scores.shape[0] != scores.shape[1]:
        raise ValueError(f"scores must be [rows, rows], got {scores.shape}")
    scores, mask = kept_rows(scores, mask)
    return jnp.where(mask, scores, 0), mask


def _critic_terms(
    scores: jax.Array, mask: jax.Array | None
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`pos T`, `ln neg exp(T)` and whether there is any negative."""
    scores, mask = _kept_pairs(scores, mask)
    negatives = (mask[:, None] & mask & ~jnp.eye(len(mask), dtype=bool)).ravel()
    positive = masked_mean(jnp.diag(scores), mask)
    return positive, log_mean_exp(scores.ravel(), negatives), negatives.any()
