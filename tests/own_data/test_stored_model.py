"""A model in each released format still opens, and gives the answers that it gave."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from mmda_jax import Audio, Predictor

STORED = Path(__file__).parent.parent / "stored"


def test_format_1_opens_whole():
    stored = np.load(STORED / "model_v1_answers.npz")
    samples = {name: stored[name] for name in ("features", "motion", "photo", "pulse")}
    samples["audio"] = [Audio(waveform, 8000) for waveform in stored["audio"]]
    predictor = Predictor(STORED / "model_v1")
    assert predictor.classes == ("a", "b")
    assert_allclose(predictor.probabilities(samples), stored["probabilities"], atol=1e-4)
