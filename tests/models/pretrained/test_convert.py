import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from mmda_jax.core import UserError
from mmda_jax.models.pretrained import convert_checkpoint


class TouchesOnLoad:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.slow
@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("entry", [None, "model", "state_dict"])
def test_tensors_keep_their_names_and_values(tmp_path, entry, zipped):
    import torch

    matrix = torch.arange(6.0).reshape(2, 3)
    state = {"module.a": matrix, "tied": matrix, "view": matrix.T, "count": torch.tensor(7)}
    checkpoint = {entry: state, "iteration": 3, "sampler": np.arange(4)} if entry else state
    torch.save(checkpoint, tmp_path / "in.pth", _use_new_zipfile_serialization=zipped)
    convert_checkpoint(tmp_path / "in.pth", tmp_path / "out")
    converted = load_file(tmp_path / "out")
    assert {k: v.tolist() for k, v in converted.items()} == {k: state[k].tolist() for k in state}


@pytest.mark.slow
def test_code_in_a_checkpoint_is_not_run(tmp_path):
    import torch

    torch.save({"model": TouchesOnLoad(tmp_path / "touched")}, tmp_path / "in.pth")
    with pytest.raises(UserError, match="cannot be loaded safely"):
        convert_checkpoint(tmp_path / "in.pth", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in.pth"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("absent", "out", "Cannot read"),
        ("page", "out", "not a complete PyTorch checkpoint"),
        ("list", "out", "has no state dict"),
        ("good", "absent/out", "Cannot write"),
    ],
)
def test_bad_files_are_explained(tmp_path, source, target, message):
    import torch

    (tmp_path / "page").write_text("<html>Sign in to download</html>")
    torch.save([torch.ones(1)], tmp_path / "list")
    torch.save({"a": torch.ones(1)}, tmp_path / "good")
    with pytest.raises(UserError, match=message):
        convert_checkpoint(tmp_path / source, tmp_path / target)


def test_without_torch_says_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match="pip install torch"):
        convert_checkpoint(tmp_path / "in.pth", tmp_path / "out")
