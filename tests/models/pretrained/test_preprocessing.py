import jax
import numpy as np
import pytest

from mmda_jax.core import Audio
from mmda_jax.models.pretrained import Bert, ResNet
from mmda_jax.models.pretrained.apvit import resize_face
from mmda_jax.models.pretrained.audio import Resampler
from mmda_jax.models.pretrained.images import Frames
from tests.models.pretrained.running import noise, pixels


def tone(rate):
    return np.sin(2 * np.pi * 440 * np.arange(rate) / rate).astype(np.float32)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_resampling_keeps_a_tone(rate):
    resampled = Resampler(16000, min_samples=1)(Audio(tone(rate), rate))
    np.testing.assert_allclose(resampled[200:-200], tone(16000)[200:-200], atol=1e-3)


def test_long_clips_are_cut_and_short_ones_padded():
    resample = Resampler(16000, min_samples=400, max_seconds=0.1)
    long, short = noise(2000), noise(100)
    np.testing.assert_array_equal(resample(long), long.waveform[:1600])
    np.testing.assert_array_equal(resample(short), np.pad(short.waveform, (0, 300)))


def test_long_texts_keep_their_start_and_the_separator(tiny_folders):
    trunk = Bert(weights=str(tiny_folders["bert"]), tuned=-1, max_tokens=4).trunk()
    assert trunk(["The dog sits"])[0].tolist() == [2, 5, 6, 3]


@pytest.mark.parametrize(("limit", "kept"), [(1, [5]), (3, [1, 5, 8]), (0, range(10))])
def test_frames_are_evenly_spaced(limit, kept):
    clip = pixels(10, 2, 2)
    np.testing.assert_array_equal(Frames(np.copy, limit)(clip), clip[list(kept)])


def test_resnet_size_takes_the_whole_image(tiny_folders):
    trunk = ResNet(weights=str(tiny_folders["resnet"]), size=10).trunk()
    same, wide = trunk([pixels(10, 10), pixels(3, 40)])
    np.testing.assert_array_equal(same[0], pixels(10, 10))
    assert (wide.shape, wide.dtype) == ((1, 10, 10, 3), np.uint8)


@pytest.mark.parametrize("shape", [(100, 100), (300, 171)])
def test_faces_are_resized_bilinearly_without_antialiasing(shape):
    face = pixels(*shape)
    expected = jax.image.resize(face.astype("f"), (112, 112, 3), "linear", antialias=False)
    np.testing.assert_allclose(resize_face(face), expected, atol=0.51)
