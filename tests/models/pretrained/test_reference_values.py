"""CAV-MAE, APViT and CNN14 against their authors' code, run on weights that follow a formula.

The files have exactly the published keys, so these tests cover the name tables too.
"""

import zlib
from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx
from PIL import Image
from safetensors.numpy import save_file

from mmda_jax.core import Audio, Input, UserError
from mmda_jax.models.pretrained import Apvit, CavMaeAudio, CavMaeVisual, Cnn14
from mmda_jax.models.pretrained.cav_mae import FilterBank
from mmda_jax.models.pretrained.cnn14 import BandNorm, LogMel
from mmda_jax.models.pretrained.stage import Training
from tests import references
from tests.models.pretrained.running import (
    frozen_features,
    noise,
    padded,
    pixels,
    relative_error,
    run,
    tuned_features,
)


def uniform(key, shape):
    """The reference's pseudo-random values in [-1, 1)."""
    prime = 2147483647
    j = (zlib.crc32(key.encode()) + np.arange(np.prod(shape), dtype=np.int64)) % prime
    j = j * j % prime
    j = j * j % prime
    return (2 * j / prime - 1).reshape(shape)


def fill(key, shape, gain):
    x = uniform(key, shape)
    if key.endswith(("input_layer.2.weight", "res_layer.2.weight")):  # PReLU slopes
        return 0.25 + 0.1 * x
    if key.endswith("running_var"):
        return 1 + 0.5 * x
    if key.endswith(".weight"):
        return 1 + 0.2 * x if len(shape) == 1 else gain * x / np.sqrt(np.prod(shape[1:]))
    return 0.1 * x


def chirp(samples, rate):
    t = np.arange(samples) / rate
    waveform = 0.3 * np.sin(2 * np.pi * (200 * t + 300 * t**2))
    return Audio((waveform + 0.05 * uniform("waveform", (samples,)) + 0.01).astype("f"), rate)


def image(side):
    """One frame on the 0-255 scale that normalises to the reference's input."""
    normalised = 2 * uniform("image", (1, 3, side, side)).transpose(0, 2, 3, 1)
    return (255 * (normalised * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406))).astype("f")


@pytest.fixture
def write(tmp_path):
    """Writes the weights of a reference case; `variant` names further keys in the listing."""
    path = tmp_path / "weights.safetensors"

    def write(case, variant=None, prefix=""):
        listing = references.load(f"encoders/keys/{case.removesuffix('_16k')}")
        shapes = listing["keys"] | (listing[variant] if variant else {})
        gain = references.load(f"encoders/{case}")["parameters"]["gain"]
        tensors = {
            prefix + key: np.array(fill(key, tuple(shape), gain), np.float32)
            for key, shape in shapes.items()
        }
        save_file(tensors, path)
        return str(path)

    yield write
    path.unlink()  # Up to 760 MB.


def assert_matches(actual, case, output, tolerance):
    expected = references.load(f"encoders/{case}")["outputs"][output]
    actual = np.asarray(actual, np.float64)
    assert actual.shape == tuple(expected["shape"])
    ours = [*actual.flat[:16], actual.mean(), actual.std()]
    error = np.abs(np.subtract(ours, [*expected["first16"], expected["mean"], expected["std"]]))
    print(f"{case} {output}: absolute error {error.max():.1e}")
    assert error.max() < tolerance


def from_pixels(spec, frames):
    """The features of frames that are not whole numbers, and so cannot go through a trunk."""
    tail = replace(spec, tuned=-1).tail(frames.shape, nnx.Rngs(0))
    return run(tail.pretrained, Input(frames[None])).values[0]


def assert_cut_is_invisible(spec, samples):
    whole = frozen_features(spec, samples)
    for actual, expected in zip(tuned_features(spec, samples), whole, strict=True):
        assert relative_error(actual, expected) < 1e-5


def test_cav_mae_filter_bank():
    bank = FilterBank()(chirp(160000, 16000)) * 4.4849 - 5.081
    assert_matches(bank[:998], "cav_mae", "fbank", 5e-4)
    np.testing.assert_allclose(bank[998:], np.zeros((26, 128)), atol=1e-6)


@pytest.mark.parametrize(
    ("case", "rate", "fft", "top"), [("cnn14", 32000, 1024, 14000), ("cnn14_16k", 16000, 512, 8000)]
)
def test_cnn14_log_mel(case, rate, fft, top):
    assert_matches(LogMel(rate, fft, top, 0)(chirp(3 * rate // 2, rate)), case, "logmel", 5e-4)


def test_cnn14_masks_two_stripes_of_time_and_of_mel_in_training():
    x = Input(jax.random.normal(jax.random.key(0), (64, 300, 64)), np.full(64, 200))
    zeros = np.asarray(run(BandNorm(rngs=nnx.Rngs(0)), x, Training(nnx.Rngs(1))).values == 0)
    times, bands = zeros.all((2, 3)), zeros.all((1, 3))
    assert not times[:, 200:].any()
    assert 63 < times.sum(1).max() <= 2 * 63
    assert 7 < bands.sum(1).max() <= 2 * 7


def test_cnn14_refuses_an_unknown_front_end(tmp_path):
    save_file({"logmel_extractor.melW": np.zeros((129, 64), "f")}, tmp_path / "8k")
    with pytest.raises(UserError, match=r"melW' in shape \[129, 64\]"):
        Cnn14(str(tmp_path / "8k")).network()


@pytest.mark.slow
def test_cav_mae(write):
    weights = write("cav_mae", "finetuning_only", prefix="module.")
    audio, visual = CavMaeAudio(weights, dtype="float32"), CavMaeVisual(weights, dtype="float32")
    clip = chirp(160000, 16000)
    assert_matches(tuned_features(audio, [clip]), "cav_mae", "audio_tokens", 5e-5)
    assert_matches(replace(audio, tuned=0).trunk()([clip]), "cav_mae", "audio_embedding", 5e-5)
    assert_matches(from_pixels(visual, image(224)), "cav_mae", "visual_embedding", 5e-5)
    video = pixels(3, 240, 320)
    assert_cut_is_invisible(visual, [video])
    middle = np.asarray(Image.fromarray(video[1]).resize((298, 224), Image.Resampling.BICUBIC))
    np.testing.assert_array_equal(replace(visual, tuned=-1).trunk()([video]), [[middle[:, 37:261]]])


@pytest.mark.slow
def test_cav_mae_reads_a_pretraining_file(write):
    spec = CavMaeVisual(write("cav_mae", "pretraining_only", prefix="module."), dtype="float32")
    assert_matches(from_pixels(spec, image(224)), "cav_mae", "visual_embedding", 5e-5)


@pytest.mark.slow
def test_apvit(write):
    spec = Apvit(write("apvit"), dtype="float32")
    assert_matches(from_pixels(spec, image(112)), "apvit", "embedding", 5e-5)
    assert_cut_is_invisible(spec, [pixels(2, 100, 100), pixels(112, 112)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "variant", "rate"), [("cnn14", None, 32000), ("cnn14_16k", "differences_16k", 16000)]
)
def test_cnn14_padded_beside_a_longer_clip(write, case, variant, rate):
    spec = Cnn14(write(case, variant), dtype="float32")
    clips = [chirp(3 * rate // 2, rate), noise(30000), noise(10)]
    assert_matches(frozen_features(spec, clips)[0], case, "embedding", 5e-4)
    assert_matches(tuned_features(spec, clips)[0], case, "embedding", 5e-4)


@pytest.mark.slow
def test_cnn14_trains_when_cut_short(write):
    spec = Cnn14(write("cnn14"), layers=2, dtype="float32")
    clips = [noise(8000), noise(6000)]
    assert_cut_is_invisible(replace(spec, tuned=1), clips)
    arrays = spec.trunk()(clips)
    tail = spec.tail(arrays[0].shape, nnx.Rngs(0))
    grads = nnx.jit(nnx.grad(lambda tail: tail(padded(arrays), nnx.Rngs(1))[:, 0].sum()))(tail)
    assert all(np.isfinite(g).all() and g.any() for g in jax.tree.leaves(grads))
