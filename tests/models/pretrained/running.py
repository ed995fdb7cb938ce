"""Inputs and ways of running an encoder that several test files share."""

from dataclasses import replace

import numpy as np
from flax import nnx

from mmda_jax.core import Audio, Input

run = nnx.jit(lambda module, *args: module(*args))


def noise(samples, rate=16000):
    return Audio(np.random.default_rng(samples).uniform(-0.5, 0.5, samples).astype("f"), rate)


def pixels(*shape):
    return np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8)


def padded(arrays, extra=0):
    lengths = np.array([len(x) for x in arrays], np.int32)
    values = np.zeros((len(arrays), lengths.max() + extra, *arrays[0].shape[1:]), arrays[0].dtype)
    for row, x in zip(values, arrays, strict=True):
        row[: len(x)] = x
    return Input(values, lengths)


def frozen_features(spec, samples):
    """Each sample's features [time, channels], with the whole network in the trunk."""
    return replace(spec, tuned=0, head="lstm").trunk()(samples)


def tuned_features(spec, samples):
    """The same features from the trunk and then the tail, as one padded batch."""
    trunk = spec.trunk()
    arrays = trunk(samples)
    assert [trunk.output_bytes(sample) for sample in samples] == [x.nbytes for x in arrays]
    tail = spec.tail(arrays[0].shape, nnx.Rngs(0))
    values, lengths, _ = run(tail.pretrained, padded(arrays))
    return [np.asarray(x)[: None if lengths is None else lengths[i]] for i, x in enumerate(values)]


def relative_error(actual, expected):
    """The largest difference, as a share of the largest expected magnitude."""
    assert actual.shape == expected.shape
    return np.abs(actual - expected).max() / np.abs(expected).max()
