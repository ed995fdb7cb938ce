import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from mmda_jax.core import Input
from mmda_jax.methods.common.augment import mirrored, mixed, perturbed
from tests.losses.checks import normal


def view(x, **settings):
    return jax.jit(lambda x: perturbed({"m": x}, nnx.Rngs(0), **settings)["m"].values)(x)


def mix(a, b, share):
    return jax.jit(mixed)({"m": a}, {"m": b}, jnp.array(share))["m"]


def test_noise_follows_each_channels_spread_over_real_entries():
    lengths, present = np.array([900, 400, 900]), np.array([True, True, False])
    values = 7 + normal(3, 900, 2) * np.float32([1, 10])
    values[1, 400:], values[2] = 0, 1e3
    added = np.asarray(view(Input(values, lengths, present), noise=0.5)) - values
    np.testing.assert_allclose(added[0].std(0), [0.5, 5], rtol=0.1)
    assert not added[1, 400:].any()


def test_dropping_zeroes_its_share_and_token_ids_get_no_noise():
    ids = np.asarray(view(Input(np.full((10, 400), 7, np.int32)), noise=1, drop=0.2))
    assert ids.dtype == np.int32
    assert set(ids.flat) == {0, 7}
    assert (ids == 0).mean() == pytest.approx(0.2, abs=0.03)


def test_pixels_saturate_and_do_not_wrap_around():
    frames = np.zeros((2, 2, 8, 8, 3), np.uint8)
    frames[1] = 255
    noisy = np.asarray(view(Input(frames), noise=0.1))
    assert noisy.dtype == np.uint8
    assert 0 < noisy[0].max() < 100 < noisy[1].min() < 255


def test_only_images_are_mirrored():
    frames = np.arange(36, dtype=np.uint8).reshape(1, 2, 2, 3, 3)
    flipped = mirrored({"face": Input(frames), "pulse": Input(normal(1, 4, 3))})
    np.testing.assert_array_equal(flipped["face"].values, frames[:, :, :, ::-1])
    np.testing.assert_array_equal(flipped["pulse"].values, normal(1, 4, 3))


def test_a_mixture_takes_a_lone_modality_whole():
    a = Input(np.float32([[4], [4], [np.nan], [9]]), None, np.array([True, True, False, False]))
    b = Input(np.float32([[8], [np.nan], [8], [9]]), None, np.array([True, False, True, False]))
    mixture = mix(a, b, [0.25] * 4)
    np.testing.assert_array_equal(mixture.values[:3, 0], [7, 4, 8])
    np.testing.assert_array_equal(mixture.present, [True, True, True, False])


@pytest.mark.parametrize(
    ("dtype", "values", "length"),
    [(np.float32, [200, 50], 2), (np.uint8, [200, 50], 2), (np.int32, [200, 0], 1)],
)
def test_a_mixture_keeps_its_type_and_token_ids_come_from_one_row(dtype, values, length):
    a = Input(np.array([[200, 0]], dtype), np.array([1]))
    mixture = mix(a, Input(np.array([[200, 200]], dtype), np.array([2])), [0.75])
    assert mixture.values.dtype == dtype
    assert (mixture.values[0].tolist(), mixture.lengths[0]) == (values, length)
