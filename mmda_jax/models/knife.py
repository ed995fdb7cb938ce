"""The learned densities of the KNIFE estimator (Pichler et al. 2022)."""

import math

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import UserError
from mmda_jax.ops.mixture import Mixture

# The most weights that may map a condition to full covariances: 128 MiB in float32.
MAX_TRIANGLE_WEIGHTS = 2**25

# Both densities start near the standard normal, so the first estimate of information is near 0.
_SMALL_VALUES = nnx.initializers.normal(0.01)
_SMALL_OUTPUTS = nnx.initializers.variance_scaling(1e-4, "fan_in", "normal")
_UNDAMPED_WIDTH = 32


class Knife(nnx.Module):
    """Gaussian mixtures for q(x) and q(x | subject), to be scored by `losses.knife_entropy`.

    The marginal is free parameters. Each field of the conditional comes from its own MLP. A tanh
    keeps every standard deviation within [1/e, e], so standardise x first.

    Args:
        width: The dimension of x.
        subjects: The width of the condition, usually a one-hot subject.
        components: Gaussians per mixture.
        hidden: The width of the MLPs.
        layers: Hidden layers per MLP, each LayerNorm, dense and ReLU.
        full: Learn full covariances instead of diagonal ones. Only for small widths.
        rngs: For the initial parameters.
    """

    def __init__(
        self,
        width: int,
        subjects: int,
        *,
        components: int = 10,
        hidden: int = 512,
        layers: int = 3,
        full: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        vectors, matrices = (components, width), (components, width, width)
        triangle_weights = hidden * math.prod(matrices)
        if full and triangle_weights > MAX_TRIANGLE_WEIGHTS:
            widest = math.isqrt(MAX_TRIANGLE_WEIGHTS // (hidden * components))
            raise UserError(
                f"KNIFE with full covariances needs {triangle_weights:,} weights at width {width}. "
                f"Use diagonal covariances, or a width of at most {widest}."
            )
        self.subjects = subjects
        self.logits = nnx.Param(jnp.zeros(components))
        self.means = nnx.Param(_SMALL_VALUES(rngs.params(), vectors))
        self.raw_scales = nnx.Param(_SMALL_VALUES(rngs.params(), vectors))
        self.triangles = nnx.Param(jnp.zeros(matrices)) if full else None
        self.to_logits = _Mlp(subjects, hidden, layers, (components,), rngs)
        self.to_means = _Mlp(subjects, hidden, layers, vectors, rngs)
        self.to_raw_scales = _Mlp(subjects, hidden, layers, vectors, rngs)
        self.to_triangles = _Mlp(subjects, hidden, layers, matrices, rngs) if full else None

    def marginal(self) -> Mixture:
        """The mixture shared by all rows."""
        triangles = None if self.triangles is None else self.triangles[...]
        return Mixture(self.logits[...], self.means[...], jnp.tanh(self.raw_scales[...]), triangles)

    def conditional(self, condition: jax.Array) -> Mixture:
        """One mixture per row of `condition` [rows, subjects], which may be one-hot or soft."""
        return Mixture(
            self.to_logits(condition),
            self.to_means(condition),
            jnp.tanh(self.to_raw_scales(condition)),
            None if self.to_triangles is None else self.to_triangles(condition),
        )

    def given_subjects(self, ids: jax.Array) -> Mixture:
        """`conditional` of the one-hot `ids` [rows], run once per subject if that is less work."""
        if self.subjects >= len(ids):
            return self.conditional(jax.nn.one_hot(ids, self.subjects))
        return jax.tree.map(lambda field: field[ids], self.conditional(jnp.eye(self.subjects)))


class _Mlp(nnx.Module):
    """Maps [rows, inputs] to [rows, *shape]."""

    def __init__(
        self, inputs: int, hidden: int, layers: int, shape: tuple[int, ...], rngs: nnx.Rngs
    ) -> None:
        *widths, last = [inputs] + [hidden] * layers
        self.shape = shape
        self.norms = nnx.List([nnx.LayerNorm(n, epsilon=1e-5, rngs=rngs) for n in widths])
        self.linears = nnx.List([nnx.Linear(n, hidden, rngs=rngs) for n in widths])
        self.out = nnx.Linear(last, math.prod(shape), kernel_init=_SMALL_OUTPUTS, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        for norm, linear in zip(self.norms, self.linears, strict=True):
            x = jax.nn.relu(linear(norm(x)))
        # One Adam step moves an output by the rate times the width. Unscaled, a wide network so
        # drives the tanh of the scales into saturation at once, and it never comes back.
        damped = x * min(_UNDAMPED_WIDTH / x.shape[1], 1)
        return self.out(damped).reshape(len(x), *self.shape)
