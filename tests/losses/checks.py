"""What the tests of the losses share."""

import jax
import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def dense(weights, name, x):
    """A layer of a reference file, whose weights are in PyTorch's layout."""
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def two_layers(weights, x, prefix=""):
    return dense(weights, f"{prefix}fc2", jax.nn.relu(dense(weights, f"{prefix}fc1", x)))


def assert_matches(reference, output, function, atol=1e-9):
    """`function` of the file's arrays gives `output` and every gradient listed for it, in float64.

    `function` takes one dict of inputs, weights and intermediate outputs. To get the gradient of
    an intermediate output, it passes its own value of it through `tap`.
    """
    expected = reference["gradients"][output]
    arrays = {**reference["inputs"], **reference["weights"]}
    taps = {name: np.zeros_like(g) for name, g in expected.items() if name not in arrays}
    varied = {name: arrays[name] for name in expected if name in arrays} | taps
    with jax.enable_x64():
        value, gradients = jax.jit(jax.value_and_grad(lambda v: function(arrays | v)))(varied)
    np.testing.assert_allclose(value, reference["outputs"][output], atol=atol, rtol=0)
    for name, gradient in expected.items():
        np.testing.assert_allclose(gradients[name], gradient, atol=atol, rtol=0, err_msg=name)


def tap(arrays, name, value):
    """`value` plus zeros, through which `assert_matches` reads its gradient."""
    return value + arrays.get(name, 0)
