"""Our features against those of transformers' PyTorch models, preprocessing included.

Ours run in float32 and the references in float64: in float32, PyTorch's wav2vec2 is itself 2e-4
away from its float64 result.
"""

import os
from pathlib import Path

import pytest
import soundfile

from mmda_jax.core import Audio
from mmda_jax.models.pretrained import Bert, ResNet, Vit, Wav2Vec2, WavLm
from tests.models.pretrained.running import frozen_features, relative_error, tuned_features

pytestmark = pytest.mark.slow

SENTENCES = [
    "No.",
    "Kids are talking by the door.",
    "I can't believe you waited three years to tell me that the café on Fifth Street had closed, "
    "when you knew perfectly well how much it meant to my father!",
]


@pytest.fixture(scope="module")
def speech():
    paths = sorted((Path(os.environ["MMDA_DATA"]) / "ravdess" / "audio").glob("*/*.flac"))
    first, second, third = (soundfile.read(paths[i], dtype="float32")[0] for i in (0, 500, 1000))
    return [Audio(x, 16000) for x in (first, second[16000:40123], third[24000:29000])]


@pytest.fixture(scope="module")
def photos():
    from sklearn.datasets import load_sample_images

    china, flower = load_sample_images().images
    return [china, flower, flower[100:300, 250:380]]


def assert_parity(spec, samples, reference):
    """`reference` runs each sample alone; ours runs them padded together, at two cuts."""
    import torch

    with torch.no_grad():
        expected = [reference(sample).numpy() for sample in samples]
    errors = [
        relative_error(actual, wanted)
        for features in (frozen_features, tuned_features)
        for actual, wanted in zip(features(spec, samples), expected, strict=True)
    ]
    print(f"{type(spec).__name__}: relative error {max(errors):.1e}")
    assert max(errors) < 1e-4


def assert_speech_parity(spec, clips):
    from transformers import AutoModel, Wav2Vec2FeatureExtractor

    model = AutoModel.from_pretrained(spec.weights).double()
    extractor = Wav2Vec2FeatureExtractor.from_pretrained(spec.weights)

    def reference(clip):
        inputs = extractor(clip.waveform, sampling_rate=clip.rate, return_tensors="pt")
        return model(inputs.input_values.double()).last_hidden_state[0]

    assert_parity(spec, clips, reference)


def assert_resnet_parity(spec, photos):
    from transformers import AutoModel, ConvNextImageProcessorPil

    model = AutoModel.from_pretrained(spec.weights).double()
    processor = ConvNextImageProcessorPil.from_pretrained(spec.weights)

    def reference(photo):
        inputs = processor(photo, return_tensors="pt")
        return model(inputs.pixel_values.double()).pooler_output.flatten(1)

    assert_parity(spec, photos, reference)


def save_randomised(model, processor, folder):
    """Saves `model` with noise on every parameter, since a constant one would hide a mix-up."""
    import torch

    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def test_bert():
    from transformers import AutoModel, AutoTokenizer

    spec = Bert(dtype="float32")
    model = AutoModel.from_pretrained(spec.weights).double()
    tokenizer = AutoTokenizer.from_pretrained(spec.weights)
    assert_parity(
        spec, SENTENCES, lambda x: model(**tokenizer(x, return_tensors="pt")).last_hidden_state[0]
    )


def test_wav2vec2(speech):
    assert_speech_parity(Wav2Vec2(dtype="float32"), speech)


def test_vit(photos):
    from transformers import AutoModel, ViTImageProcessorPil

    spec = Vit(dtype="float32")
    model = AutoModel.from_pretrained(spec.weights).double()
    processor = ViTImageProcessorPil.from_pretrained(spec.weights)
    assert_parity(
        spec, photos, lambda x: model(**processor(x, return_tensors="pt")).last_hidden_state[:, 0]
    )


def test_resnet18(photos):
    assert_resnet_parity(ResNet(dtype="float32"), photos)


@pytest.mark.parametrize("other_strides", [False, True])
def test_bottleneck_resnet_with_random_weights(photos, tmp_path, other_strides):
    import torch
    from transformers import ConvNextImageProcessorPil, ResNetConfig, ResNetModel

    torch.manual_seed(0)
    config = ResNetConfig(
        embedding_size=8,
        hidden_sizes=[16, 32],
        depths=[2, 2],
        downsample_in_bottleneck=other_strides,
        downsample_in_first_stage=other_strides,
    )
    weights = save_randomised(ResNetModel(config), ConvNextImageProcessorPil(size=50), tmp_path)
    assert_resnet_parity(ResNet(weights, tuned=2, dtype="float32"), photos)


@pytest.mark.parametrize(("kind", "large"), [(WavLm, False), (WavLm, True), (Wav2Vec2, True)])
def test_speech_models_with_random_weights(speech, tmp_path, kind, large):
    import torch
    from transformers import AutoConfig, AutoModel, Wav2Vec2FeatureExtractor

    torch.manual_seed(0)
    config = AutoConfig.for_model(
        kind.model_type,
        hidden_size=96,
        intermediate_size=128,
        num_hidden_layers=4,
        conv_dim=[32] * 7,
        conv_bias=large,
        do_stable_layer_norm=large,
        feat_extract_norm="layer" if large else "group",
    )
    extractor = Wav2Vec2FeatureExtractor(do_normalize=large)
    weights = save_randomised(AutoModel.from_config(config), extractor, tmp_path)
    # Over 800 frames, to reach the last of WavLM's distance buckets.
    long = Audio(speech[0].waveform.repeat(5), 16000)
    assert_speech_parity(kind(weights, dtype="float32"), [long, speech[1]])
