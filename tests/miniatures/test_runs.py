"""The papers' configs, from raw miniature files to the report."""

import csv
import json

import numpy as np
import pytest

from mmda_jax import UserError, load_config
from mmda_jax.cli import main
from mmda_jax.inputs import gather
from mmda_jax.miniatures import MINIATURES, write_miniature
from mmda_jax.settings import resolve


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MINIATURES if name != "musaco_biovid_vit"])
def test_learns_the_planted_signal(name, tmp_path):
    arguments, workdir = write_miniature(name, tmp_path / "miniature"), tmp_path / "run"
    assert main([*arguments, f"--workdir={workdir}"]) == 0
    with (workdir / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    clean = [row for row in rows if row["domain"] == "source"] or rows
    labels, predicted = np.array([(row["label"], row["predicted"]) for row in clean]).T
    assert len(set(labels)) > 1
    assert np.mean([np.mean(predicted[labels == c] == c) for c in set(labels)]) > 0.8
    domains = {"seal_iemocap": 18, "seal_kinetics50": 9}.get(name, 1)
    assert len(json.loads((workdir / "results.json").read_text())["domains"]) == domains
    report = (workdir / "report.html").read_text()
    assert "(paper)" in report and "counts differ from the published ones" in report


def test_the_frame_split_divides_recordings_and_the_default_does_not(tmp_path):
    _, *arguments = write_miniature("musaco_stressid", tmp_path / "miniature")
    overrides = dict(argument.removeprefix("--config.").split("=") for argument in arguments)
    for rule in ("recording", "frame"):
        config = load_config("configs/musaco_stressid.py", overrides | {"data.split": rule})
        _, table, split = gather(config.to_dict(), tmp_path)
        parts = split.parts
        shared = set(table.recordings[parts["target"]]) & set(table.recordings[parts["test"]])
        assert bool(shared) == (rule == "frame")


@pytest.mark.parametrize("name", MINIATURES)
def test_each_config_is_valid_and_has_its_miniatures_settings(name):
    miniature = MINIATURES[name]
    overrides = {key: str(value) for key, value in miniature.settings.items()}
    for modality, (_, settings) in miniature.encoders.items():
        overrides |= {f"modalities.{modality}.encoder.{k}": str(v) for k, v in settings.items()}
    for config in (load_config(f"configs/{name}.py", chosen) for chosen in ({}, overrides)):
        settings = resolve(config.to_dict())
        assert settings.options.method == name.partition("_")[0]
        assert settings.data.split == "recording"


def test_every_missing_input_is_listed_at_once(tmp_path, capsys):
    # A folder stands in for each hub name, so that nothing is downloaded.
    folders = [f"--config.modalities.{m}.encoder.weights={tmp_path}" for m in ("audio", "text")]
    assert main(["--config=configs/seal_iemocap.py", f"--workdir={tmp_path}", *folders]) == 2
    message = capsys.readouterr().err
    for words in ("sail.usc.edu", "--config.data.root", "APViT", "wind.wav", "model.safetensors"):
        assert words in message


def test_a_miniature_overwrites_nothing(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(UserError, match="not empty"):
        write_miniature("musaco_bah", tmp_path)
    with pytest.raises(UserError, match="choose from seal_iemocap"):
        write_miniature("iemocap", tmp_path / "new")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
