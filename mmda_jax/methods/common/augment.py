"""Other views of a batch's inputs, made inside the step.

Inputs are floats, uint8 pixels or integer token ids, and a view keeps their type and padding.
"""

import jax
import jax.numpy as jnp
from flax import nnx

from mmda_jax.core import Input, Inputs, Stream
from mmda_jax.ops.masked import length_mask, masked_mean, zero_masked
from mmda_jax.ops.normalise import moments
from mmda_jax.ops.precision import widen


def inputs_of(stream: Stream, inputs: Inputs) -> Inputs:
    """One stream's rows of the batch's inputs."""
    return jax.tree.map(stream.of, inputs)


def joined(*parts: Inputs) -> Inputs:
    """The rows of all parts in order, so that each encoder runs once."""
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *parts)


def is_tokens(x: Input) -> bool:
    """Whether the values are ids, on which arithmetic means nothing."""
    return jnp.issubdtype(x.values.dtype, jnp.signedinteger)


def is_pixels(x: Input) -> bool:
    """Whether the values are images [..., height, width, 3]."""
    return x.values.dtype == jnp.uint8


def perturbed(inputs: Inputs, rngs: nnx.Rngs, *, noise: float = 0, drop: float = 0) -> Inputs:
    """Adds Gaussian noise, then zeroes entries.

    Args:
        noise: In units of each channel's standard deviation in the batch. Token ids get none.
        drop: The share of entries that are zeroed.
    """

    def view(x: Input) -> Input:
        if noise and not is_tokens(x):
            added = noise * _spread(x) * jax.random.normal(rngs(), x.values.shape)
            x = _holding(x, x.values + added)
        if drop:
            kept = jax.random.bernoulli(rngs(), 1 - drop, x.values.shape)
            x = x._replace(values=zero_masked(x.values, kept))
        return x

    return {name: view(x) for name, x in sorted(inputs.items())}


def mirrored(inputs: Inputs) -> Inputs:
    """Images flipped from left to right. Other inputs stay as they are."""
    return {
        name: x._replace(values=jnp.flip(x.values, -2)) if is_pixels(x) else x
        for name, x in inputs.items()
    }


def mixed(first: Inputs, second: Inputs, share: jax.Array) -> Inputs:
    """`share * first + (1 - share) * second`, with one share per row for all modalities.

    Token ids come from the row with the larger share. A modality that only one of the two rows
    has is taken whole from that row.
    """
    return {name: _mix(first[name], second[name], share) for name in first}


def _mix(a: Input, b: Input, share: jax.Array) -> Input:
    present = lengths = None
    if a.present is not None and b.present is not None:
        present, share = a.present | b.present, jnp.where(a.present & b.present, share, a.present)
    if is_tokens(a):
        share = (share >= 0.5).astype(a.values.dtype)
    if a.lengths is not None and b.lengths is not None:
        lengths = jnp.maximum(a.lengths * (share > 0), b.lengths * (share < 1))
    weight = share.reshape(-1, *(1,) * (a.values.ndim - 1))
    values = zero_masked(weight * a.values, share > 0)
    values += zero_masked((1 - weight) * b.values, share < 1)
    return _holding(Input(a.values, lengths, present), values)


def _spread(x: Input) -> jax.Array:
    """Each channel's standard deviation over the rows and steps that are real."""
    rows, steps = x.values.shape[:2]
    if x.lengths is None and x.values.ndim == 2:
        return jnp.sqrt(moments(x.values, x.present)[1])
    real = jnp.ones((rows, steps), bool) if x.lengths is None else length_mask(x.lengths, steps)
    real = zero_masked(jnp.asarray(real), x.present).astype(bool).ravel()
    channels = x.values.shape[-1] if x.values.ndim > 2 else 1
    values = widen(x.values).reshape(rows * steps, -1, channels)
    centred = values - masked_mean(values, real).mean(0)
    return jnp.sqrt(masked_mean(centred**2, real).mean(0))


def _holding(x: Input, values: jax.Array) -> Input:
    """`x` with new values, in its own type and with zeros as padding."""
    if is_pixels(x):
        values = jnp.clip(jnp.round(values), 0, 255)
    values = zero_masked(values, length_mask(x.lengths, values.shape[1]))
    return x._replace(values=values.astype(x.values.dtype))
