"""Pairwise distances and the sum of Gaussian kernels that MMD is built on."""

import jax
import jax.numpy as jnp

KERNELS = 5


def squared_distances(x: jax.Array, y: jax.Array) -> jax.Array:
    """`|x_i - y_j|^2` for x [n, dim] and y [m, dim], by one matrix product; shape [n, m].

    The product cancels badly far from the origin, so centre the points first.
    """
    products = jnp.matmul(x, y.T, precision="highest")
    return jnp.maximum(jnp.sum(x**2, -1)[:, None] + jnp.sum(y**2, -1) - 2 * products, 0)


def multi_gaussian_kernel(distances: jax.Array, bandwidth: jax.Array | float) -> jax.Array:
    """The sum over j = -2..2 of `exp(-distances / (bandwidth 2^j))`, for squared distances."""
    # Halving a bandwidth squares its kernel, so one exponential serves all of them.
    kernel = jnp.exp(-distances / (bandwidth * 2 ** (KERNELS // 2)))
    total = kernel
    for _ in range(KERNELS - 1):
        kernel = kernel**2
        total = total + kernel
    return total
