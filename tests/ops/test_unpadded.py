import jax
import numpy as np
import pytest

from mmda_jax.ops.unpadded import unpadded_product


@pytest.mark.parametrize("rows", [3, 16, 19])
def test_real_rows_get_the_product_and_its_gradients_whatever_their_number(rows):
    rng = np.random.default_rng(0)
    x, kernel, g = (rng.standard_normal(s, np.float32) for s in ((rows, 5), (5, 4), (rows, 4)))
    for count in range(rows + 1):
        real = rng.permutation(rows) < count
        poisoned_x, poisoned_g = (np.where(real[:, None], a, np.nan) for a in (x, g))
        y, pull_back = jax.vjp(unpadded_product, poisoned_x, kernel, real)
        dx, dkernel, _ = pull_back(poisoned_g)
        np.testing.assert_allclose(y, real[:, None] * (x @ kernel), atol=1e-5)
        np.testing.assert_allclose(dx, real[:, None] * (g @ kernel.T), atol=1e-5)
        np.testing.assert_allclose(dkernel, x[real].T @ g[real], atol=1e-5)
