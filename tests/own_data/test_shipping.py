"""From a manifest to a model that predicts, adapts and exports."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mmda_jax import Audio, Export, Predictor, UserError, adapt, modality, run
from mmda_jax.cli import main
from mmda_jax.trial import Trial
from tests import synthetic
from tests.own_data.files import CLASSES, QUICK, write_rows, write_samples

MODALITIES = ("audio", "motion", "photo")
SERVE = """
import sys, jax, numpy as np
program = jax.export.deserialize(bytearray(open("served.hlo", "rb").read()))
inputs = dict(np.load("inputs.npz"))
served = [program.call({name: x[:rows] for name, x in inputs.items()}) for rows in (1, 7)]
assert "mmda_jax" not in sys.modules
from mmda_jax import Predictor
files = {name: sorted(map(str, __import__("pathlib").Path("new").glob(pattern))) for name, pattern
         in {"audio": "*.wav", "motion": "*.npy", "photo": "*.png"}.items()}
predictor = Predictor("model")
loaded = [predictor.probabilities({m: x[:rows] for m, x in files.items()}) for rows in (1, 7)]
np.savez("outputs.npz", *served, *loaded)
"""


def read(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def train(folder, rows, protocol="subjects"):
    flags = [f"--config.data.manifest={write_rows(folder / 'all.csv', rows)}", *QUICK]
    flags += ["--config.source.epochs=1", "--config.source.batch_size=8"] * (protocol != "grid")
    config = f"--config=configs/manifest_{protocol}.py"
    assert main([config, f"--workdir={folder / protocol}", *flags]) == 0
    return folder / protocol


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Subject d has no label. Some rows lack a modality."""
    folder = tmp_path_factory.mktemp("data")
    rows = write_samples(folder, MODALITIES)
    truth = {row["id"]: row["label"] for row in rows}
    rows[0]["audio"] = rows[13]["motion"] = rows[-1]["photo"] = ""
    for row in rows[36:]:
        row["label"] = ""
    new = write_rows(folder / "new.csv", rows[36:])
    return SimpleNamespace(folder=folder, rows=rows, truth=truth, new=new, work=train(folder, rows))


def test_a_target_without_labels_is_predicted_and_its_health_reported(trained):
    rows = read(trained.work / "predictions.csv")
    assert [(r["id"], r["predicted"], r["label"]) for r in rows] == [
        (row["id"], trained.truth[row["id"]], "") for row in trained.rows[36:]
    ]
    results = json.loads((trained.work / "results.json").read_text(encoding="utf-8"))
    health = results["health"]["0"]["d"]
    assert results["summary"] == {}
    assert health["shares"] == pytest.approx(dict.fromkeys(CLASSES, 100 / 3))
    assert health["agreement"] > 50
    assert not health["collapsed"]
    assert "Health without labels" in (trained.work / "report.html").read_text(encoding="utf-8")


def test_predict_gives_the_trainers_answers_and_shows_a_missing_modality(trained, tmp_path):
    flags = [f"--model={trained.work / 'model/d'}", f"--manifest={trained.new}"]
    assert main(["predict", *flags, f"--output={tmp_path / 'out.csv'}"]) == 0
    ours, theirs = read(tmp_path / "out.csv"), read(trained.work / "predictions.csv")
    assert list(ours[0]) == [
        "id",
        "predicted",
        "confidence",
        *(f"p_{c}" for c in CLASSES),
        "missing",
    ]
    assert [row["missing"] for row in ours] == [""] * 11 + ["photo"]
    assert_allclose(*([float(r["confidence"]) for r in rows] for rows in (ours, theirs)), atol=1e-5)
    assert main(["predict", *flags, f"--output={trained.new}"]) == 2  # It would be lost.


def test_the_model_and_its_export_stand_alone_in_a_fresh_process(trained, tmp_path):
    shutil.copytree(trained.work / "model/d", tmp_path / "model")
    (tmp_path / "new").mkdir()
    rows = trained.rows[36:43]
    files = {
        m: [shutil.copy(trained.folder / r[m], tmp_path / "new") for r in rows] for m in MODALITIES
    }
    flags = [f"--model={tmp_path / 'model'}", f"--output={tmp_path / 'served.hlo'}"]
    assert main(["export", *flags, "--steps=motion=40"]) == 0
    np.savez(tmp_path / "inputs.npz", **Export(tmp_path / "model", {"motion": 40}).inputs(files))
    expected = [float(row["confidence"]) for row in read(trained.work / "predictions.csv")[:7]]
    away = trained.folder.rename(trained.folder.with_name("away"))
    try:
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "JAX_PLATFORMS": "cpu"}
        subprocess.run([sys.executable, "-c", SERVE], cwd=tmp_path, env=environment, check=True)
    finally:
        away.rename(trained.folder)
    outputs = list(np.load(tmp_path / "outputs.npz").values())
    assert [len(output) for output in outputs] == [1, 7, 1, 7]
    for output in outputs:
        assert_allclose(output.max(1), expected[: len(output)], atol=1e-5)
        assert_allclose(output, outputs[-1][: len(output)], atol=1e-5)


def test_adapting_later_trains_no_source_stage_and_gives_the_same_model(
    trained, tmp_path, monkeypatch
):
    stages, train_stage = [], Trial._train
    monkeypatch.setattr(
        Trial, "_train", lambda t, s, *a: stages.append(s.name) or train_stage(t, s, *a)
    )
    source = trained.work / "model/weights.safetensors"
    before = source.read_bytes()
    flags = [f"--model={source.parent}", f"--manifest={trained.new}", f"--workdir={tmp_path}"]
    assert main(["adapt", *flags]) == 0
    assert len(stages) == 1
    assert "source" not in stages
    adapted = (tmp_path / "model/d/weights.safetensors").read_bytes()
    assert adapted == (trained.work / "model/d/weights.safetensors").read_bytes()
    assert source.read_bytes() == before


def test_adapt_refuses_what_would_leak_or_lose_a_model(trained, tmp_path):
    model, known = trained.work / "model", write_rows(trained.folder / "b.csv", trained.rows[12:24])
    for arguments, message in [
        ((model, known, tmp_path), "Subject b is among the model's sources"),
        ((model / "d", trained.new, tmp_path), "not a source model"),
        ((model, trained.new, trained.work), "would replace"),
    ]:
        with pytest.raises(UserError, match=message):
            adapt(*arguments)


def edited(source, folder, edit):
    shutil.copytree(source, folder)
    stored = json.loads((folder / "model.json").read_text(encoding="utf-8"))
    edit(stored)
    (folder / "model.json").write_text(json.dumps(stored))
    return folder


def test_a_received_model_runs_no_code_and_opens_nothing_outside(trained, tmp_path):
    (tmp_path / "code.py").write_text("raise SystemExit('It ran.')")
    data = {"manifest": "", "prepare": str(tmp_path / "code.py")}
    model = edited(
        trained.work / "model", tmp_path / "a", lambda m: m["config"]["data"].update(data)
    )
    with pytest.raises(UserError, match="Give --sources"):
        adapt(model, trained.new, tmp_path / "work")
    for i, weights in enumerate(("..", str(tmp_path), "link")):
        audio = {"audio": modality("wav2vec2", weights=weights)}
        folder = edited(
            model, tmp_path / f"{i}", lambda m, a=audio: m["config"]["modalities"].update(a)
        )
        (folder / "link").symlink_to(tmp_path)
        with pytest.raises(UserError, match="outside that folder"):
            Predictor(folder)
    with pytest.raises(UserError, match="upgrade mmda-jax"):
        Predictor(edited(model, tmp_path / "b", lambda m: m.update(format_version=99)))


def test_a_wrong_sample_is_named(trained):
    predictor = Predictor(trained.work / "model")
    alone = predictor(audio=None, motion=np.tile([0.0, 2, 0], (20, 1)), photo=None)
    assert next(iter(alone)) == "NA"
    for sample, message in [
        ({"motion": np.zeros((3, 20))}, "motion: it has 20 channels, not 3"),
        ({"audio": np.zeros(100)}, "audio: it is vector, not audio"),
        ({}, "lacks every modality"),
    ]:
        with pytest.raises(UserError, match=message):
            predictor(**dict.fromkeys(MODALITIES) | sample)


@pytest.mark.slow
def test_a_grid_needs_only_a_manifest(trained):
    results = json.loads(
        (train(trained.folder, trained.rows[:36], "grid") / "results.json").read_text()
    )
    assert len(results["domains"]) == 8
    assert results["summary"]["source"] > 90


def test_a_model_folder_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(UserError, match="model is not from mmda-jax"):
        run(synthetic.config("grid"), tmp_path, synthetic.table())


@pytest.mark.slow
@pytest.mark.parametrize("cut", [{"tuned": 0, "head": "mean_std"}, {"tuned": 1}])
def test_pretrained_encoders_ship_inside_the_model_and_the_export(tmp_path, cut):
    from tests.models.pretrained import tiny

    rng, table = np.random.default_rng(0), synthetic.table(per_class=2)
    samples = {
        "audio": [
            Audio(rng.normal(0, 0.1, rng.integers(3000, 3800)).astype("f"), 16_000)
            for _ in table.ids
        ],
        "text": [" ".join(rng.choice(tiny.WORDS[5:], rng.integers(3, 9))) for _ in table.ids],
        "video": list(rng.integers(0, 256, (len(table.ids), 2, 20, 20, 3), np.uint8)),
    }
    config = synthetic.config("subjects", "source_only", source__epochs=1, disentangle__knife="off")
    config.modalities = {
        name: modality(kind, weights=str(write(tmp_path / "weights" / name)), width=8, **cut)
        for name, kind, write in [
            ("audio", "wav2vec2", tiny.write_wav2vec2),
            ("text", "bert", tiny.write_bert),
            ("video", "vit", tiny.write_vit),
        ]
    }
    run(config, tmp_path / "work", replace(table, modalities=samples))
    rows = read(tmp_path / "work/predictions.csv")
    (tmp_path / "work/model/5").rename(tmp_path / "model")
    for gone in ("work", "weights"):
        shutil.rmtree(tmp_path / gone)
    some = {name: [x[int(row["id"][1:])] for row in rows] for name, x in samples.items()}
    export = Export(tmp_path / "model", {"audio": 4000})
    export.write(tmp_path / "served.hlo")
    program = jax.export.deserialize(bytearray((tmp_path / "served.hlo").read_bytes()))
    for output in (export.predictor.probabilities(some), program.call(export.inputs(some))):
        assert_allclose(output.max(1), [float(row["confidence"]) for row in rows], atol=1e-5)
