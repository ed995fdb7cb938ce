from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from mmda_jax import UserError
from mmda_jax.core import Audio
from mmda_jax.data import shifts
from mmda_jax.data.columns import StreamedColumn, bucket
from mmda_jax.data.statistics import channel_statistics
from tests import synthetic


def features(tmp_path, table=None):
    return synthetic.trial(synthetic.config("grid"), tmp_path, table)


def test_inputs_are_standardised_by_the_labelled_rows_alone(tmp_path):
    trial = features(tmp_path)
    source = trial.features.take(trial.labelled.rows)["left"].values
    assert_allclose([source.mean(0), source.std(0)], [[0] * 3, [1] * 3], atol=1e-5)
    left = trial.table.modalities["left"].copy()
    left[np.setdiff1d(np.arange(len(left)), trial.split.samples[trial.labelled.rows])] *= 50
    altered = features(
        tmp_path, replace(trial.table, modalities=trial.table.modalities | {"left": left})
    )
    assert np.array_equal(altered.features.take(trial.labelled.rows)["left"].values, source)


def test_a_shift_touches_only_its_modality_and_is_the_same_in_every_domain(tmp_path):
    trial = features(tmp_path)
    x = {d.conditions: trial.features.take(d.rows) for d in trial.split.tasks[0][1].tests}
    assert np.array_equal(x[1, 0]["right"].values, x[0, 0]["right"].values)
    assert np.array_equal(x[1, 0]["left"].values, x[1, 1]["left"].values)
    assert (x[1, 0]["left"].values - x[0, 0]["left"].values).std() == pytest.approx(0.3, rel=0.1)


def test_a_nan_sample_is_named(tmp_path):
    table = synthetic.table()
    table.modalities["right"][200, 1] = np.nan
    with pytest.raises(UserError, match="right of sample s200"):
        features(tmp_path, table)


def test_statistics_keep_a_small_spread_and_leave_a_constant_channel_finite():
    x = np.array([[1e6, 0.1], [1e6 + 2, 0.1]], np.float32)
    assert channel_statistics([x[:1], x[1:]]).standardise(x).tolist() == [[-1, 0], [1, 0]]


def test_a_third_of_a_turn_about_the_diagonal_cycles_the_axes_of_each_sensor():
    turn = shifts.Rotation(120.0).corruption([], Path())
    assert_allclose(turn(np.arange(6.0)[None], None), [[2, 0, 1, 5, 3, 4]], atol=1e-6)


def test_audio_noise_has_the_deviation_of_its_severity():
    add = shifts.AudioNoise(severity=2).corruption([], Path())
    noisy = add(Audio(np.zeros(50_000, np.float32), 8000), np.random.default_rng(0))
    assert noisy.waveform.std() == pytest.approx(0.12, rel=0.02)


def test_audio_noise_follows_each_clips_level():
    add = shifts.AudioNoise(snr_db=20.0).corruption([], Path())
    for level in (0.0, 0.01, 0.3):
        clip = Audio(np.full(1000, level, np.float32), 8000)
        noise = add(clip, np.random.default_rng(0)).waveform - clip.waveform
        assert np.sqrt(np.mean(noise**2)) == pytest.approx(level / 10, rel=1e-4)


def test_a_background_is_mixed_at_the_clips_rate_and_length(tmp_path):
    tone = 0.2 * np.sin(2 * np.pi * 100 * np.arange(48_000) / 48_000)
    soundfile.write(tmp_path / "hum.wav", np.stack([tone, 0 * tone], 1), 48_000, "PCM_24")
    add = shifts.Background(severity=4, file="hum.wav").corruption([], tmp_path)
    mixed = add(Audio(np.full(24_000, 0.5, np.float32), 16_000), None)
    expected = 0.5 + 10**0.3 * 0.1 * np.sin(2 * np.pi * 100 * np.arange(24_000) / 16_000)
    assert mixed.rate == 16_000
    assert_allclose(mixed.waveform, expected, atol=5e-3)


def test_lengths_round_up_to_a_few_buckets():
    rounded = [16, 16, 24, 24, 32, 48, 128, 192]
    assert [bucket(n) for n in (1, 16, 17, 24, 25, 33, 97, 129)] == rounded
    column = StreamedColumn(lambda some: [np.ones((n, 2)) for n in some], (None, 2), np.arange(21))
    assert column.take(np.array([3, 20]), slice(1)).values.shape == (1, 24, 2)
    values, lengths, _ = column.take(np.array([3, 20]))
    assert (values.shape, lengths.tolist()) == ((2, 24, 2), [3, 20])
    assert values.sum((1, 2)).tolist() == [6, 40]
