import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from mmda_jax.losses import class_agnostic_loss, class_aware_discrepancy, mmd
from mmda_jax.ops.kernels import multi_gaussian_kernel, squared_distances
from tests.losses.checks import assert_matches, normal
from tests.references import load

jit_mmd = jax.jit(mmd, static_argnames="unbiased")
class_aware = jax.jit(class_aware_discrepancy, static_argnames="classes")


def points(*values):
    return np.array(values, np.float32)[:, None]


def test_mmd_matches_closed_forms():
    assert jit_mmd(points(0), points(1)) == pytest.approx(6.1863, abs=1e-4)
    assert jit_mmd(points(0, 1), points(2, 3)) == pytest.approx(4.5798, abs=1e-4)
    assert jit_mmd(points(0, 1), points(0, 1)) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1000, 0), (0.01, 0), (1, 1e4)])
def test_mmd_is_symmetric_and_ignores_a_shared_scale_or_shift(scale, shift):
    value = jit_mmd(points(2, 3) * scale + shift, points(0, 1) * scale + shift)
    assert value == pytest.approx(4.5798, abs=1e-4)


def test_mmd_is_accurate_in_float32_at_full_width():
    source, target = normal(32, 1024) + 5, normal(32, 1024, seed=1) + 5.2
    pooled = np.vstack([source, target]).astype(np.float64)
    distances = ((pooled[:, None] - pooled) ** 2).sum(-1)
    bandwidth = pdist(pooled, "sqeuclidean").mean()
    kernel = sum(np.exp(-distances / (bandwidth * 2.0**j)) for j in range(-2, 3))
    signs = np.repeat([1, -1], 32) / 32
    assert jit_mmd(source, target) == pytest.approx(signs @ kernel @ signs, abs=1e-5)


def test_unbiased_mmd_needs_two_rows_on_each_side():
    assert jit_mmd(points(0), points(2, 3), unbiased=True) == 0


def test_mmd_refuses_mismatched_shapes():
    with pytest.raises(ValueError, match=r"\[n, dim\] and \[m, dim\]"):
        jit_mmd(normal(3, 2), normal(3, 4))
    with pytest.raises(ValueError, match=r"mask must be \[rows\]"):
        jit_mmd(normal(3, 2), normal(3, 2), np.ones(1, bool))


class TestAgainstTransferLearningLibrary:
    reference = load("mk_mmd")
    pooled = np.vstack([reference["inputs"]["source"], reference["inputs"]["target"]])
    # Its bandwidth also averages over the 12 zeros on the diagonal.
    bandwidth = pdist(pooled, "sqeuclidean").mean() * 11 / 12

    @staticmethod
    def distances(arrays):
        pooled = jnp.vstack([arrays["source"], arrays["target"]])
        return squared_distances(pooled, pooled)

    def test_unbiased_mmd_at_its_bandwidth(self):
        def quadratic(a):
            return mmd(a["source"], a["target"], bandwidth=self.bandwidth, unbiased=True)

        assert_matches(self.reference, "quadratic", quadratic)

    def test_the_kernel_gives_its_linear_time_estimate(self):
        def linear(arrays):
            k = multi_gaussian_kernel(self.distances(arrays), self.bandwidth)
            i, j = np.arange(6), np.roll(np.arange(6), -1)
            return jnp.mean(k[i, j] + k[i + 6, j + 6] - k[i, j + 6] - k[j, i + 6])

        assert_matches(self.reference, "linear", linear)

    def test_the_distances_give_its_fixed_sigma_estimate(self):
        def fixed(arrays):
            sigmas = self.reference["parameters"]["sigmas"]
            k = sum(jnp.exp(-self.distances(arrays) / (2 * s**2)) for s in sigmas)
            return jnp.mean(k[:6, :6] + k[6:, 6:], where=np.eye(6) == 0) - 2 * k[:6, 6:].mean()

        assert_matches(self.reference, "quadratic_fixed_sigma", fixed)


class TestAgainstCan:
    reference = load("cdd")

    @staticmethod
    def by_pairs(a, bandwidth=None, diagonal_shift=0.0):
        """intra and inter from one `mmd` per pair of classes."""
        pairs = np.array(list(itertools.product(range(3), repeat=2)))

        def one(pair):
            masks = a["source_labels"] == pair[0], a["target_labels"] == pair[1]
            value = mmd(a["source"], a["target"], *masks, bandwidth=bandwidth)
            return value + sum(diagonal_shift / m.sum().astype(float) for m in masks)

        values, same = jax.vmap(one)(pairs), pairs[:, 0] == pairs[:, 1]
        return jnp.stack([values[same].mean(), values[~same].mean()])

    @pytest.mark.parametrize(
        ("output", "signs"), [("intra", [1, 0]), ("inter", [0, 1]), ("cdd", [1, -1])]
    )
    def test_it_takes_a_bandwidth_per_pair_and_clips_the_exponent(self, output, signs):
        def value(arrays):
            return self.by_pairs(arrays, diagonal_shift=5 * np.expm1(-1e-5)) @ np.array(signs)

        assert_matches(self.reference, output, value)

    def test_ours_differs_only_by_sharing_the_bandwidth(self):
        inputs = self.reference["inputs"]
        features = {side: inputs[side] for side in ("source", "target")}
        bandwidth = pdist(np.vstack(list(features.values())), "sqeuclidean").mean()

        def ours(f):
            return (jnp.stack(class_aware_discrepancy(**inputs | f, classes=3)),) * 2

        def paired(f):
            return (self.by_pairs(inputs | f, bandwidth),) * 2

        with jax.enable_x64():
            got, wanted = (jax.jit(jax.jacrev(f, has_aux=True))(features) for f in (ours, paired))
        jax.tree.map(partial(np.testing.assert_allclose, atol=1e-9), got, wanted)


def test_class_aware_matches_closed_form_and_ignores_classes_on_one_side_only():
    source, source_labels = points(0, 1, 4, 5, 90), np.array([0, 0, 1, 1, 2])
    target, target_labels = points(1, 2, 5, 6, -70), np.array([0, 0, 1, 1, 3])
    result = class_aware(source, source_labels, target, target_labels, classes=5)
    np.testing.assert_allclose(result, [0.9605, 6.2109], atol=1e-4)


def test_class_aware_with_one_shared_class_of_one_row_has_no_inter_term():
    result = class_aware(points(0, 7), np.array([0, 1]), points(1), np.array([0]), classes=2)
    np.testing.assert_allclose(result, [6.1863, 0], atol=1e-4)


def test_class_agnostic_adds_modalities_each_with_its_own_bandwidth():
    source, target = points(0, 1), points(2, 3)
    value = jax.jit(class_agnostic_loss)([source, np.tile(source, 3)], [target, np.tile(target, 3)])
    assert value == pytest.approx(2 * 4.5798, abs=2e-4)
