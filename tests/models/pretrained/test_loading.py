"""Finding and reading weight files, and what is said when that fails."""

import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from mmda_jax.core import UserError
from mmda_jax.models.pretrained import Apvit, Bert, CavMaeAudio, Cnn14, Wav2Vec2
from tests.models.pretrained import tiny
from tests.models.pretrained.running import frozen_features, relative_error

KEY = "encoder.layer.2.attention.self.key.weight"
ONE = np.ones(1, np.float32)


@pytest.fixture
def folder(tmp_path):
    return tiny.write_bert(tmp_path)


def encode(weights, **settings):
    return frozen_features(Bert(weights=str(weights), tuned=0, **settings), ["a dog"])[0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: {k: t[k] for k in t if k != KEY}, f"lacks the tensor '{KEY}'"),
        (lambda t: t | {"adapter.weight": ONE}, "unexpected tensor 'adapter.weight'"),
        (lambda t: t | {KEY: t[KEY][:3]}, rf"'{KEY}' in shape \[3, 16\], not \[16, 16\]"),
    ],
)
def test_a_wrong_tensor_is_named_even_past_the_cut(folder, edit, message):
    tiny.edit_tensors(folder, edit)
    with pytest.raises(UserError, match=message):
        encode(folder, layers=1)


def test_prefixes_old_spellings_and_task_heads_are_accepted(folder):
    expected = encode(folder)
    tiny.edit_tensors(
        folder,
        lambda t: (
            {"bert." + k.replace("LayerNorm.weight", "LayerNorm.gamma"): t[k] for k in t}
            | {"cls.predictions.bias": ONE, "bert.pooler.dense.bias": ONE}
        ),
    )
    np.testing.assert_array_equal(encode(folder), expected)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_files_load(folder, dtype):
    expected = encode(folder)
    tiny.edit_tensors(folder, lambda t: {k: t[k].astype(dtype) for k in t})
    assert relative_error(encode(folder), expected) < 5e-2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.safetensors", "no model.safetensors.*mmda convert"),
        ("config.json", "no config.json"),
        ("vocab.txt", "neither tokenizer.json nor vocab.txt"),
    ],
)
def test_a_missing_file_is_named(folder, name, message):
    (folder / name).unlink()
    with pytest.raises(UserError, match=message):
        encode(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [("model.safetensors", "not a complete safetensors file"), ("config.json", r"config\.json")],
)
def test_a_truncated_file_is_refused(folder, name, message):
    path = folder / name
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(UserError, match=message):
        encode(folder)


def test_another_architecture_is_refused(tiny_folders, folder):
    with pytest.raises(UserError, match=r"model_type='wavlm'.*needs 'wav2vec2'"):
        Wav2Vec2(weights=str(tiny_folders["wavlm"])).network()
    (folder / "config.json").write_text('{"model_type": "bert", "hidden_act": "relu"}')
    with pytest.raises(UserError, match=r"hidden_act='relu'.*needs 'gelu'"):
        encode(folder)


def test_a_failed_download_says_how_to_supply_the_model(monkeypatch):
    def unreachable(*args, **kwargs):
        raise LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", unreachable)
    with pytest.raises(UserError, match=r"'someone/bert' is not a folder.*hf download"):
        encode("someone/bert")


@pytest.mark.parametrize("kind", [Apvit, CavMaeAudio, Cnn14])
def test_an_unset_checkpoint_says_where_to_get_it(kind):
    with pytest.raises(UserError, match=r"checkpoint from https://.*mmda convert"):
        kind().trunk().fingerprint  # noqa: B018
