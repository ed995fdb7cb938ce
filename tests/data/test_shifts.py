from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.spatial import transform
from skimage.data import astronaut

from mmda_jax.core import Audio, UserError
from mmda_jax.data import visual_shifts
from mmda_jax.data.media import resize
from mmda_jax.data.shifts import AudioNoise, Background, Rotation, WordMask
from mmda_jax.data.visual_shifts import CORRUPTIONS, ImageCorruption, PixelNoise
from mmda_jax.storage import digest

IMAGE = resize(astronaut(), 64, 64)
GREY = np.full((64, 64, 3), 128, np.uint8)
SILENCE = Audio(np.zeros(40_000, np.float32), 16_000)
FIXED = ("defocus_blur", "zoom_blur", "brightness", "contrast", "pixelate", "jpeg_compression")


def apply(shift, sample, seed=0, root=Path()):
    shift.check(root)
    return shift.corruption([], root)(sample, np.random.default_rng(seed))


@pytest.mark.slow
@pytest.mark.parametrize("name", CORRUPTIONS)
def test_each_visual_corruption_grows_with_severity_and_follows_its_seed(name):
    state, errors = np.random.get_state()[1].copy(), []
    for severity in range(1, 6):
        shift = ImageCorruption(name, severity)
        frames = apply(shift, np.stack([IMAGE] * 3))
        assert frames.shape == (3, 64, 64, 3) and frames.dtype == np.uint8
        np.testing.assert_array_equal(frames[0], apply(shift, IMAGE))
        assert np.array_equal(frames[0], frames[1]) == (name in FIXED)
        errors.append(np.abs(frames - IMAGE.astype(float)).mean())
    assert 0 < errors[0] < errors[-1]
    np.testing.assert_array_equal(np.random.get_state()[1], state)


@pytest.mark.slow
def test_visual_corruptions_have_the_published_strengths():
    assert len(set(CORRUPTIONS)) == 15
    noisy = apply(ImageCorruption("gaussian_noise", 2), GREY)
    assert noisy.std() / 255 == pytest.approx(0.12, rel=0.03)
    shot = apply(ImageCorruption("shot_noise", 1), GREY)
    assert shot.std() / 255 == pytest.approx((0.5 / 60) ** 0.5, rel=0.03)
    impulses = np.isin(apply(ImageCorruption("impulse_noise", 5), GREY), (0, 255))
    assert impulses.mean() == pytest.approx(0.27, abs=0.015)
    assert apply(ImageCorruption("brightness", 3), GREY) == pytest.approx(128 + 0.3 * 255, abs=1)
    mean = IMAGE.mean((0, 1))
    faint = apply(ImageCorruption("contrast", 3), IMAGE)
    assert faint == pytest.approx(mean + 0.2 * (IMAGE - mean), abs=1.01)
    assert apply(PixelNoise(0.1), GREY).std() / 255 == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("severity, deviation", list(enumerate([0.08, 0.12, 0.18, 0.26, 0.38], 1)))
def test_audio_noise_has_an_absolute_deviation(severity, deviation):
    noisy = apply(AudioNoise(severity=severity), SILENCE).waveform
    # The median of |N(0, 1)| is 0.6745, and clipping does not reach it.
    assert np.median(np.abs(noisy)) / 0.6745 == pytest.approx(deviation, rel=0.02)
    assert noisy.dtype == np.float32 and np.abs(noisy).max() <= 1
    for seed in (0, 1):
        again = apply(AudioNoise(severity=severity), SILENCE, seed).waveform
        assert np.array_equal(again, noisy) == (seed == 0)


@pytest.mark.parametrize("name", ["traffic", "crowd", "rain", "thunder", "wind"])
def test_a_recording_is_made_mono_resampled_looped_and_amplified(tmp_path, name):
    def wave(steps, rate):
        return np.sin(2 * np.pi * 100 * len(name) * np.arange(steps) / rate)

    soundfile.write(tmp_path / f"{name}.wav", np.outer(wave(44_100, 44_100), [0.3, 0.1]), 44_100)
    clip = SILENCE._replace(waveform=SILENCE.waveform + 0.6)
    for severity, decibels in enumerate([1, 2, 4, 6, 8], 1):
        mixed = apply(Background(severity=severity, file=f"{name}.wav"), clip, root=tmp_path)
        expected = np.minimum(0.6 + 0.2 * 10 ** (decibels / 20) * wave(40_000, 16_000), 1)
        assert np.quantile(np.abs(mixed.waveform - expected), 0.98) < 1e-3


def test_snr_sets_the_ratio_of_powers():
    clip = SILENCE._replace(waveform=SILENCE.waveform + 0.1)
    noise = apply(AudioNoise(snr_db=20), clip).waveform - 0.1
    assert np.mean(noise**2) == pytest.approx(0.1**2 / 100, rel=1e-3)


def test_the_cache_key_follows_the_recordings_content(tmp_path):
    keys = set()
    for value in (0.1, 0.2):
        soundfile.write(tmp_path / "noise.wav", np.full(100, value), 8000)
        keys.add(digest(Background().corruption([], tmp_path)))
    assert len(keys) == 2


@pytest.mark.parametrize("count, possible", [(0, {0}), (2, {0, 1}), (5, {1}), (13, {2, 3})])
def test_a_fifth_of_the_words_is_masked_on_average(count, possible):
    words, masked = [f"w{i}" for i in range(count)], []
    for seed in range(1000):
        result = apply(WordMask(), "  ".join(words), seed).split()
        assert all(b in (a, "[MASK]") for a, b in zip(words, result, strict=True))
        masked.append(result.count("[MASK]"))
    assert set(masked) == possible and np.mean(masked) == pytest.approx(count / 5, abs=0.05)


@pytest.mark.slow
def test_mistakes_name_their_remedy(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"wind\.wav.*noise_root"):
        Background(file="wind.wav").check(tmp_path)
    with pytest.raises(UserError, match="choose from gaussian_noise"):
        ImageCorruption("rain")
    with pytest.raises(UserError, match="32 pixels"):
        apply(ImageCorruption(), IMAGE[:16])
    monkeypatch.setattr(visual_shifts, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"\[corruptions\]"):
        ImageCorruption().check(tmp_path)


@pytest.mark.parametrize("degrees", [0, 45, 60, -120, 120, 180])
def test_a_rotation_agrees_with_scipy(degrees):
    rotation = transform.Rotation.from_rotvec(np.full(3, degrees / np.sqrt(3)), degrees=True)
    matrix = Rotation(degrees).corruption((), None).keywords["matrix"]
    np.testing.assert_allclose(matrix, rotation.as_matrix(), atol=1e-7)
