"""The cache under a real, tiny wav2vec2, on clips of varying length."""

import logging
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from mmda_jax import UserError, modality, shift
from mmda_jax.config import override
from mmda_jax.data import trunk_cache
from mmda_jax.data.clips import Clip, Clips
from mmda_jax.models.pretrained.trunk import FrozenTrunk
from tests import synthetic
from tests.models.pretrained import tiny

ENCODER = "modalities.audio.encoder"


def write_tone(path, label, rng):
    time = np.arange(rng.integers(3000, 3800)) / 16_000
    tone = 0.3 * np.sin(2 * np.pi * 400 * (1 + label) * time + rng.uniform(0, 6))
    soundfile.write(path, tone, 16_000)


@pytest.fixture
def setup(tmp_path, monkeypatch):
    rng, table = np.random.default_rng(0), synthetic.table(per_class=2)
    paths = [tmp_path / f"{name}.wav" for name in table.ids]
    for path, label in zip(paths, table.labels, strict=True):
        write_tone(path, label, rng)
    write_tone(tmp_path / "hum.wav", 5, rng)
    weights, encoded, encode = tiny.write_wav2vec2(tmp_path / "weights"), [], FrozenTrunk.__call__
    monkeypatch.setattr(FrozenTrunk, "__call__", lambda t, x: encoded.extend(x) or encode(t, x))

    def trial(overrides=None):
        config = synthetic.config("grid", "source_only", train__epochs=1, data__root=str(tmp_path))
        shifts = {"hum": shift("background", file="hum.wav"), "noise": shift("audio_noise")}
        config.modalities = {
            "audio": modality("wav2vec2", shifts, weights=str(weights), tuned=1, width=8),
            "left": config.modalities.left,
        }
        override(config, overrides or {})
        encoded.clear()
        data = replace(table, modalities=table.modalities | {"audio": Clips(map(Clip, paths))})
        return synthetic.trial(config, tmp_path / "cache", data)

    return SimpleNamespace(trial=trial, encoded=encoded, folder=tmp_path, clip=paths[-1])


def test_each_sample_is_encoded_once_per_condition_and_the_size_comes_first(setup, caplog):
    with caplog.at_level(logging.INFO, "mmda_jax"):
        trial = setup.trial()
    # 24 training clips under one condition each, and 12 test clips under three, for 6 domains.
    assert len(setup.encoded) == 24 + 12 * 3
    assert "Caching 60 outputs of the audio trunk" in caplog.text
    synthetic.fit(trial, setup.folder / "work")
    assert len(setup.encoded) == 60
    setup.trial()
    assert not setup.encoded


def test_cached_and_uncached_training_agree(setup):
    histories = []
    for cached in (False, True):
        trial = setup.trial({"data.cache_trunks": cached})
        (fitted,) = synthetic.fit(trial, setup.folder / "work")
        assert (setup.folder / "cache" / "trunks-v1").exists() == cached
        probabilities = synthetic.tests(trial, fitted)[-1].probabilities
        histories.append([*fitted.source[0].history["loss"], *probabilities.flat])
        shutil.rmtree(setup.folder / "cache" / "sources")
    np.testing.assert_allclose(*histories, atol=1e-4)


def test_any_change_to_what_an_entry_came_from_misses_the_cache(setup):
    def misses(overrides=None):
        setup.trial(overrides)
        return len(setup.encoded)

    misses()
    assert misses({f"{ENCODER}.width": 4}) == 0
    assert misses({f"{ENCODER}.tuned": 2}) == 60
    assert misses({f"{ENCODER}.layers": 2}) == 60
    assert misses({"modalities.audio.shifts.noise.snr_db": 9.0}) == 4 + 12
    write_tone(setup.clip, 0, np.random.default_rng(1))
    assert misses() == 3
    write_tone(setup.folder / "hum.wav", 4, np.random.default_rng(1))
    assert misses() == 4 + 12
    tiny.write_wav2vec2(setup.folder / "weights", seed=1)
    assert misses() == 60


def test_a_cache_that_would_not_fit_is_refused_before_any_work(setup, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match=r"Cannot cache 60 outputs .* only 1.00kB is free"):
        setup.trial()
    assert not setup.encoded


def test_an_interrupted_write_leaves_no_entry_and_finished_ones_are_kept(setup, monkeypatch):
    written, save = [], np.save

    def fail_at_the_sixth(path, array):
        save(path, array)
        written.append(path)
        if len(written) == 6:
            raise OSError("No space left on device")

    monkeypatch.setattr(np, "save", fail_at_the_sixth)
    with pytest.raises(OSError, match="No space"):
        setup.trial()
    assert len(list((setup.folder / "cache").rglob("*.npy"))) == 5
    setup.trial()
    assert len(setup.encoded) == 55


def test_audio_without_a_pretrained_encoder_is_refused(setup):
    table, config = setup.trial().table, synthetic.config("grid")
    config.modalities = {"audio": modality("conv"), "left": config.modalities.left}
    with pytest.raises(UserError, match="audio holds audio, but"):
        synthetic.trial(config, setup.folder, table)


def test_filling_decodes_each_sample_once_and_holds_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(trunk_cache, "_MEASURED", 2)
    monkeypatch.setattr(trunk_cache, "_HELD_BYTES", 4 * (80 + 80))
    decoded, groups = [], []

    def trunk(samples):
        groups.append(len(samples))
        return [2 * x for x in samples]

    trunk.fingerprint, trunk.output_bytes = "double", lambda x: x.nbytes
    cache = trunk_cache.TrunkCache(tmp_path, trunk, [f"key{i}" for i in range(10)])
    cache.fill("x", lambda i: decoded.append(i) or np.full(10, i, float))
    assert decoded == [0, 5, *range(10)] and groups == [4, 4, 2]
    assert [x[0] for x in cache.read(np.arange(10))] == list(range(0, 20, 2))
