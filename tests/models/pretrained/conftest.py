import pytest

from tests.models.pretrained import tiny


@pytest.fixture(scope="session")
def tiny_folders(tmp_path_factory):
    """A tiny model's folder by encoder name. Tests must not change them."""
    root = tmp_path_factory.mktemp("tiny")
    return {
        "bert": tiny.write_bert(root / "bert"),
        "wav2vec2": tiny.write_wav2vec2(root / "wav2vec2"),
        "wavlm": tiny.write_wavlm(root / "wavlm"),
        "vit": tiny.write_vit(root / "vit"),
        "resnet": tiny.write_resnet(root / "resnet"),
    }
