import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose

from mmda_jax import UserError
from mmda_jax.core import Input
from mmda_jax.models.layers import Conv1d
from mmda_jax.models.scratch import CnnLstmSpec, ConvSpec

apply = jax.jit(lambda module, x: module(x))


@pytest.mark.parametrize(("steps", "stride"), [(10, 2), (11, 2), (7, 1), (1, 4)])
def test_the_matrix_product_is_a_convolution(steps, stride):
    conv = Conv1d(3, 4, 5, stride, nnx.Rngs(0))
    x = np.random.default_rng(0).normal(size=(2, steps, 3)).astype(np.float32)
    kernel, layout = conv.dense.kernel[...].reshape(5, 3, 4), ("NWC", "WIO", "NWC")
    expected = jax.lax.conv_general_dilated(x, kernel, (stride,), [(2, 2)], None, None, layout)
    assert_allclose(apply(conv, Input(x)).values, expected + conv.dense.bias[...], atol=1e-5)


@pytest.mark.parametrize("spec", [ConvSpec(width=8), CnnLstmSpec(width=8, hidden=4)])
def test_padding_changes_no_output(spec):
    encoder, lengths = spec.tail((40, 2), nnx.Rngs(0)), np.array([1, 27])
    x = np.random.default_rng(0).normal(size=(2, 40, 2)).astype(np.float32)
    alone = [apply(encoder, Input(x[i : i + 1, :n]))[0] for i, n in enumerate(lengths)]
    assert_allclose(apply(encoder, Input(x, lengths)), alone, atol=1e-5)


def test_a_sample_of_the_wrong_shape_is_refused():
    with pytest.raises(UserError, match=r"reads \[time, channels\], but a sample has shape \[7\]"):
        ConvSpec().tail((7,), nnx.Rngs(0))
