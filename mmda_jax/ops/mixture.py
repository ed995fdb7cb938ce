"""The parameters of a Gaussian mixture, which models produce and losses score."""

from typing import NamedTuple

import jax


class Mixture(NamedTuple):
    """Gaussian components shared by all rows or, with a leading [rows] axis, one set per row.

    Component k whitens a point as `(I + L_k) (exp(log_inverse_scales_k) * (x - means_k))`.

    Attributes:
        logits: Unnormalised log weights, shape [..., components].
        means: Shape [..., components, dim].
        log_inverse_scales: Minus the log standard deviations, shape [..., components, dim].
        triangles: Shape [..., components, dim, dim]; L is the strictly lower triangle and the
            rest is ignored. None means diagonal covariances.
    """

    logits: jax.Array
    means: jax.Array
    log_inverse_scales: jax.Array
    triangles: jax.Array | None = None
