"""What holds for every encoder, on tiny models."""

import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx

from mmda_jax.core import Input, UserError
from mmda_jax.models.pretrained import PRETRAINED_ENCODERS
from mmda_jax.models.pretrained.loading import WeightFile
from mmda_jax.models.pretrained.stage import Training
from mmda_jax.models.pretrained.transformer import Block, BlockConfig
from tests.models.pretrained import tiny
from tests.models.pretrained.running import (
    frozen_features,
    noise,
    padded,
    pixels,
    relative_error,
    run,
    tuned_features,
)

CLIPS = [noise(2500), noise(1500, rate=8000), noise(100)]
FRAMES = [pixels(20, 30), pixels(3, 16, 16)]
SAMPLES = {
    "bert": ["the dog", "the dog sits by a door " * 5, ""],
    "wav2vec2": CLIPS,
    "wavlm": CLIPS,
    "vit": FRAMES,
    "resnet": FRAMES,
}


@pytest.fixture
def make(tiny_folders):
    def make(name, **settings):
        defaults = {"weights": str(tiny_folders[name]), "tuned": 1, "head": "mean", "width": 8}
        return PRETRAINED_ENCODERS[name](**defaults | settings)

    return make


@pytest.mark.parametrize(
    ("name", "tuned"),
    [("bert", 3), ("wav2vec2", -1), ("wavlm", 2), ("vit", 1), ("resnet", 1)],
)
def test_the_cut_does_not_change_the_features(make, name, tuned):
    spec = make(name, tuned=tuned)
    whole = frozen_features(spec, SAMPLES[name])
    for actual, expected in zip(tuned_features(spec, SAMPLES[name]), whole, strict=True):
        assert relative_error(actual, expected) < 1e-5


@pytest.mark.parametrize("name", ["bert", "wavlm"])
def test_padding_does_not_change_the_features(make, name):
    spec = make(name, tuned=-1)
    [prepared] = spec.trunk()(SAMPLES[name][:1])
    alone = run(spec.tail(prepared.shape, nnx.Rngs(0)).pretrained, Input(prepared[None]))
    assert relative_error(frozen_features(spec, SAMPLES[name])[0], alone.values[0]) < 1e-5


def test_training_skips_the_padding_and_gets_the_same_gradients():
    block = Block(BlockConfig(8, 2, 16, 1e-5, False, "float32"), rngs=nnx.Rngs(0))
    values, weights = np.random.default_rng(0).standard_normal((2, 3, 7, 8), np.float32)
    lengths = np.array([2, 7, 3])
    weights *= (np.arange(7) < lengths[:, None])[..., None]

    @nnx.jit
    @partial(nnx.value_and_grad, argnums=(0, 1))
    def measure(block, values, training):
        return (block(Input(values, lengths), training).values * weights).sum()

    # There is no dropout, and evaluation multiplies every token.
    skipping, plain = (measure(block, values, mode) for mode in (Training(nnx.Rngs(0)), None))
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-4), skipping, plain)


def test_padded_frames_stay_out_of_batch_statistics(make):
    spec = make("resnet", tuned=-1)
    [frames] = spec.trunk()(FRAMES[1:])
    start, exact, extended = (spec.tail(frames.shape, nnx.Rngs(0)) for _ in range(3))
    expected = run(exact, Input(frames[None]), nnx.Rngs(0))
    np.testing.assert_allclose(run(extended, padded([frames], 2), nnx.Rngs(0)), expected, atol=1e-4)
    statistics = (jax.tree.leaves(nnx.state(x, nnx.BatchStat)) for x in (start, exact, extended))
    for before, after, after_padded in zip(*statistics, strict=True):
        assert not np.allclose(after, before)
        np.testing.assert_allclose(after_padded, after, atol=1e-5)


@pytest.mark.slow
def test_only_the_last_layers_train_and_each_gets_a_gradient(make):
    spec = make("wavlm", tuned=2)
    arrays = spec.trunk()(CLIPS)
    tail = spec.tail(arrays[0].shape, nnx.Rngs(0))
    grads = nnx.jit(nnx.grad(lambda tail: tail(padded(arrays), nnx.Rngs(1))[:, 0].sum()))(tail)
    assert all(np.isfinite(g).all() and g.any() for g in jax.tree.leaves(grads))
    width, hidden = tiny.WIDTH, tiny.HIDDEN
    block = 4 * width * (width + 1) + 2 * width * hidden + hidden + 5 * width
    gate = 8 * (width // tiny.HEADS + 1) + tiny.HEADS
    assert sum(g.size for g in jax.tree.leaves(grads["pretrained"])) == 2 * (block + gate)


def test_layers_keeps_the_first_ones(make, tmp_path):
    shallow = tmp_path / "shallow"
    shutil.copytree(make("bert").weights, shallow)
    config = shallow / "config.json"
    config.write_text(config.read_text().replace('layers": 3', 'layers": 1'))
    tiny.edit_tensors(shallow, lambda t: {k: t[k] for k in t if k[13:16] not in (".1.", ".2.")})
    [expected] = frozen_features(make("bert", weights=str(shallow)), ["the dog"])
    np.testing.assert_array_equal(frozen_features(make("bert", layers=1), ["the dog"])[0], expected)


def test_a_frozen_trunk_can_pool_over_time(make):
    spec = make("wav2vec2", tuned=0, head="mean_std")
    trunk = spec.trunk()
    vectors = np.stack(trunk(CLIPS))
    expected = [np.concatenate([x.mean(0), x.std(0)]) for x in frozen_features(spec, CLIPS)]
    np.testing.assert_allclose(vectors, expected, atol=1e-6)
    assert trunk.output_bytes(CLIPS[0]) == vectors[0].nbytes
    assert spec.standardise and not replace(spec, tuned=1).standardise
    embeddings = run(spec.tail(vectors.shape[1:], nnx.Rngs(0)), Input(vectors))
    np.testing.assert_allclose(embeddings.std(1), np.ones(3), atol=1e-3)


@pytest.mark.slow
def test_bfloat16_computes_nearly_the_same_with_float32_weights(make):
    spec = make("wav2vec2", dtype="bfloat16")
    [half] = tuned_features(spec, CLIPS[:1])
    assert half.dtype == np.float32
    assert 1e-4 < relative_error(half, frozen_features(make("wav2vec2"), CLIPS[:1])[0]) < 5e-2
    leaves = jax.tree.leaves(spec.tail(half.shape, nnx.Rngs(0)))
    assert {leaf.dtype.name for leaf in leaves} == {"float32"}


@pytest.mark.parametrize("name", SAMPLES)
def test_two_tails_have_the_same_graph(make, name):
    spec = make(name, tuned=-1)
    shape = spec.trunk()(SAMPLES[name])[0].shape
    first, second = (nnx.graphdef(spec.tail(shape, nnx.Rngs(seed))) for seed in range(2))
    assert first == second
    assert hash(first) == hash(second)


def test_weights_are_loaded_only_where_they_are_used(make, monkeypatch):
    loaded, load = [], WeightFile.load
    monkeypatch.setattr(WeightFile, "load", lambda *args: loaded.append(args[1]) or load(*args))
    spec = make("bert")
    assert spec.trunk().fingerprint and spec.trunk().output_bytes("a dog")
    assert not loaded
    spec.tail((4, tiny.WIDTH), nnx.Rngs(0))
    assert [part.names["fc2"] for part in loaded] == [("encoder.layer.2.output.dense",)]


def test_fingerprint_follows_what_changes_the_outputs(make, tmp_path):
    copy = shutil.copytree(make("wav2vec2").weights, tmp_path / "copy")
    unnormalised = shutil.copytree(copy, tmp_path / "unnormalised")
    (unnormalised / "preprocessor_config.json").write_text('{"do_normalize": false}')

    def fingerprint(**settings):
        return make("wav2vec2", **settings).trunk().fingerprint

    changes = [
        {},
        {"weights": str(tiny.write_wav2vec2(tmp_path / "other", seed=1))},
        {"weights": str(unnormalised)},
        {"layers": 2},
        {"tuned": 2},
        {"tuned": 0, "head": "lstm"},
        {"tuned": 0, "head": "mean"},
        {"tuned": 0, "head": "mean_std"},
        {"dtype": "bfloat16"},
        {"max_seconds": 1.0},
    ]
    assert len({fingerprint(**change) for change in changes}) == len(changes)
    assert fingerprint(weights=str(copy), head="lstm", width=3, dtype="float32") == fingerprint()


@pytest.mark.slow
def test_fingerprint_needs_neither_transformers_nor_torch(tiny_folders):
    script = (
        "import sys; from mmda_jax.models.pretrained import Bert\n"
        "Bert(weights=sys.argv[1]).trunk().fingerprint\n"
        "assert not {'transformers', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tiny_folders["bert"]], check=True)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("bert", {"layers": -1}, "layers is .*must be 0 or more"),
        ("bert", {"tuned": -2}, "tuned is .*must be -1 or more"),
        ("bert", {"layers": 1, "tuned": 2}, "tuned is 2, but there are only 1"),
        ("bert", {"layers": 4}, "layers is 4, but there are only 3"),
        ("bert", {"tuned": 4}, "tuned is 4, but there are only 3"),
        ("bert", {"head": "gru"}, "head is .*choose from textcnn, lstm"),
        ("bert", {"dtype": "half"}, "dtype is .*choose from auto"),
        ("bert", {"max_tokens": 2}, "max_tokens is .*must be 3 or more"),
        ("wavlm", {"max_seconds": -1.0}, "max_seconds is .*must be 0 or more"),
        ("vit", {"frames": -1}, "frames is .*must be 0 or more"),
        ("resnet", {"size": -1}, "size is .*must be 0 or more"),
    ],
)
def test_bad_settings_are_named(make, name, settings, message):
    with pytest.raises(UserError, match=message):
        make(name, **settings).trunk()(SAMPLES[name])


@pytest.mark.parametrize(
    ("name", "sample", "message"),
    [
        ("bert", CLIPS[0], "reads text, got Audio"),
        ("wav2vec2", "a dog", "reads audio, got str"),
        ("vit", np.zeros((8, 8, 3)), r"got float64 \[8, 8, 3\]"),
        ("vit", pixels(0, 8, 8), r"got uint8 \[0, 8, 8, 3\]"),
    ],
)
def test_samples_of_the_wrong_kind_are_refused(make, name, sample, message):
    with pytest.raises(UserError, match=message):
        make(name).trunk()([sample])
