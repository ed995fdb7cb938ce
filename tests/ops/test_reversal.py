import numpy as np
import pytest

from mmda_jax.ops.reversal import ramp, reverse_gradient
from tests import references
from tests.losses.checks import assert_matches

REFERENCE = references.load("grl_schedule")


def test_reversal_matches_the_reference():
    strength = REFERENCE["outputs"]["coeff_custom"][4]  # At step 250, the probe's.
    assert_matches(
        REFERENCE, "probe", lambda a: (reverse_gradient(a["x"], strength) * a["cotangent"]).sum()
    )


def test_the_ramp_is_ganins():
    progress = REFERENCE["inputs"]["steps"] / 1000
    np.testing.assert_allclose(ramp(progress), REFERENCE["outputs"]["coeff_ganin"], atol=1e-6)
    assert ramp(0.5) == pytest.approx(0.9866, abs=1e-4)
