"""The LSTM layer, and heads that turn a padded sequence into one embedding."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Encoder, Input
from mmda_jax.models.layers import Embedding
from mmda_jax.ops.masked import length_mask, masked_mean, zero_masked

MANY_ROWS = 256
State = tuple[jax.Array, jax.Array]


class Lstm(nnx.Module):
    """One LSTM layer that starts from a zero state. Gates are stacked i, f, g, o, as in PyTorch."""

    def __init__(self, in_features: int, hidden: int, *, rngs: nnx.Rngs) -> None:
        self.input = nnx.Linear(in_features, 4 * hidden, rngs=rngs)
        self.recurrent = nnx.Param(
            nnx.initializers.lecun_normal()(rngs.params(), (hidden, 4 * hidden))
        )

    def __call__(self, values: jax.Array, lengths: jax.Array | None = None) -> State:
        """Maps [rows, time, in] to all outputs [rows, time, hidden], and the last [rows, hidden].

        The state is held past each row's length, so the last output is its last real one.
        """
        rows, steps, features = values.shape
        mask = length_mask(lengths, steps)
        values, recurrent = zero_masked(values, mask), self.recurrent[...]
        # A wide input is projected for all steps at once, unless one step has rows enough for an
        # efficient product. A narrow one would only swell by that. An export's rows are symbolic.
        hoisted = features > len(recurrent) and not (isinstance(rows, int) and rows >= MANY_ROWS)
        both, bias = jnp.concatenate([self.input.kernel[...], recurrent]), self.input.bias[...]  # type: ignore[index]

        def step(
            state: State, inputs: tuple[jax.Array, jax.Array | None]
        ) -> tuple[State, jax.Array]:
            (hidden, cell), (x, real) = state, inputs
            gates = (
                x + hidden @ recurrent if hoisted else jnp.concatenate([x, hidden], 1) @ both + bias
            )
            i, f, g, o = jnp.split(gates, 4, axis=-1)
            cell = nnx.sigmoid(f) * cell + nnx.sigmoid(i) * jnp.tanh(g)
            new = (nnx.sigmoid(o) * jnp.tanh(cell), cell)
            if real is not None:
                new = jax.tree.map(partial(jnp.where, real[:, None]), new, state)
            return new, new[0]

        start = jnp.zeros((rows, len(recurrent)), recurrent.dtype)
        by_step = (self.input(values) if hoisted else values).swapaxes(0, 1)
        # Recomputing the gates for the gradient costs less than storing them.
        recomputed = jax.checkpoint(step, prevent_cse=False)
        inputs = (by_step, None if mask is None else mask.T)
        (last, _), outputs = jax.lax.scan(
            recomputed, (start, start), inputs, unroll=4 if hoisted else 1
        )
        return outputs.swapaxes(0, 1), last


class LstmHead(Encoder):
    """An LSTM, the maximum of its outputs over time, and LayerNorm."""

    def __init__(self, in_features: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.width = width
        self.lstm = Lstm(in_features, width, rngs=rngs)
        self.norm = nnx.LayerNorm(width, epsilon=1e-5, rngs=rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        # Padded steps repeat the last real output, so the maximum needs no mask.
        return self.norm(self.lstm(x.values, x.lengths)[0].max(1))


class TextCnnHead(Encoder):
    """Convolutions of widths 3, 4 and 5 over time, their maxima, a dense layer and LayerNorm.

    A row shorter than a convolution is extended with zeros to fill one window.
    """

    SPANS = (3, 4, 5)
    FILTERS = 128

    def __init__(self, in_features: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.width = width
        self.convs = nnx.List(
            [nnx.Conv(in_features, self.FILTERS, k, padding="VALID", rngs=rngs) for k in self.SPANS]
        )
        self.dropout = nnx.Dropout(0.5)
        self.embed = Embedding(len(self.SPANS) * self.FILTERS, width, rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        rows, steps, _ = x.values.shape
        lengths = jnp.full(rows, steps) if x.lengths is None else x.lengths
        values = zero_masked(x.values, length_mask(x.lengths, steps))
        values = jnp.pad(values, ((0, 0), (0, max(max(self.SPANS) - steps, 0)), (0, 0)))
        pooled = jnp.concatenate([_max_response(c, values, lengths) for c in self.convs], axis=-1)
        return self.embed(self.dropout(pooled, deterministic=rngs is None, rngs=rngs))


def _max_response(conv: nnx.Conv, values: jax.Array, lengths: jax.Array) -> jax.Array:
    """The largest rectified output of `conv` over the windows inside each row."""
    response = nnx.relu(conv(values))
    windows = jnp.maximum(lengths - conv.kernel.shape[0] + 1, 1)
    return zero_masked(response, length_mask(windows, response.shape[1])).max(1)


class MeanHead(Encoder):
    """The mean over time, with the standard deviation if `std`, a dense layer and LayerNorm."""

    def __init__(self, in_features: int, width: int, *, std: bool = False, rngs: nnx.Rngs) -> None:
        self.width = width
        self.std = std
        self.embed = Embedding(2 * in_features if std else in_features, width, rngs)

    def __call__(self, x: Input, rngs: nnx.Rngs | None = None) -> jax.Array:
        mask = length_mask(x.lengths, x.values.shape[1])
        pooled = masked_mean(x.values, mask, axis=1)
        if self.std:
            centred = zero_masked(x.values - pooled[:, None], mask)
            # The offset keeps the gradient finite for a constant channel or a single step.
            spread = jnp.sqrt(masked_mean(centred**2, mask, axis=1) + 1e-12)
            pooled = jnp.concatenate([pooled, spread], axis=-1)
        return self.embed(pooled)
