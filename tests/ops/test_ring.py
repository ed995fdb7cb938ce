from collections import deque

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mmda_jax.ops import ring


@pytest.mark.parametrize("rows", [3, 20])
def test_keeps_exactly_the_newest_entries_of_each_condition(rows):
    rng, push = np.random.default_rng(rows), jax.jit(ring.push)
    rings, expected = ring.empty_rings(3, 4, 1), [deque(maxlen=4) for _ in range(3)]
    for step in range(12):
        values = 1.0 + step * rows + np.arange(rows)
        condition, mask = rng.integers(3, size=rows), rng.random(rows) < 0.8
        rings = push(rings, values[:, None], condition, mask)
        for value, c in zip(values[mask], condition[mask], strict=True):
            expected[c].append(value)
        entries, _, count = jax.device_get(rings)
        assert [sorted(entries[c, : count[c], 0]) for c in range(3)] == [*map(sorted, expected)]


def test_samples_filled_slots_evenly_and_reports_an_empty_ring():
    rings = ring.push(ring.empty_rings(2, 8, 1), jnp.array([[5.0], [6.0], [7.0]]), jnp.ones(3, int))
    uniform = np.append(np.arange(29) / 30 + 0.01, np.nextafter(np.float32(1), np.float32(0)))
    values, filled = ring.sample(rings, jnp.ones(30, int), jnp.asarray(uniform))
    assert values[:, 0].tolist() == [5] * 10 + [6] * 10 + [7] * 10
    assert filled.all()
    assert not ring.sample(rings, jnp.zeros(1, int), jnp.zeros(1))[1].any()


def test_entries_carry_no_gradient():
    def total(x):
        return ring.push(ring.empty_rings(1, 4, 2), x, jnp.zeros(2, int)).entries.sum()

    value, gradient = jax.jit(jax.value_and_grad(total))(jnp.ones((2, 2)))
    assert value == 4
    assert not gradient.any()
