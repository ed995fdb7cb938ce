"""The command as users run it."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from sklearn.metrics import f1_score

from mmda_jax import load_config
from mmda_jax.cli import main
from mmda_jax.settings import resolve

ROOT = Path(__file__).parent.parent
WATCH = "--config=configs/seal_watch.py"
CONFIG = """
from tests import synthetic

def get_config():
    config = synthetic.config("{protocol}")
    config.data.prepare = __file__
    return config

def prepare(root, out):
    return synthetic.table(seed=len(list(root.iterdir())) if root else 0)
"""
STUDY = """
from mmda_jax import Study, Variant

def get_study():
    only = Variant("only", {"method": "source_only", "train.epochs": 1})
    return Study("One", "grid.py", lambda config: [only], seeds=(0,))
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for protocol in ("grid", "subjects"):
        Path(f"{protocol}.py").write_text(CONFIG.format(protocol=protocol))


def command(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, ROOT / "run.py", *arguments],
        env=os.environ | environment,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize(
    ("protocol", "method", "average", "means"),
    [
        ("grid", "seal", "weighted", ["source", "all", "f", "u"]),
        ("subjects", "musaco", "macro", ["all"]),
    ],
)
def test_scores_can_be_recomputed_from_the_predictions(capsys, protocol, method, average, means):
    # Barely trained, so that the scores differ from domain to domain.
    flags = [
        "--config.seeds=(0,3)",
        "--config.train.epochs",
        "1",
        "--config.train.steps_per_epoch=2",
    ]
    flags += ["--config.source.epochs=1", "--config.source.steps_per_epoch=2"] * (
        protocol != "grid"
    )
    assert main([f"--config={protocol}.py", *flags]) == 0
    assert "no adaptation" in capsys.readouterr().out
    workdir = Path("runs", protocol, method)
    results = json.loads((workdir / "results.json").read_text())
    assert (results["method"], results["seeds"], list(results["summary"])) == (
        method,
        [0, 3],
        means,
    )
    with (workdir / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["id", "domain", "seed", "predicted", "confidence", "label"]
    for domain, scores in results["domains"].items():
        for seed, score in zip("03", scores, strict=True):
            own = [
                (r["label"], r["predicted"])
                for r in rows
                if (r["domain"], r["seed"]) == (domain, seed)
            ]
            assert score == pytest.approx(100 * f1_score(*zip(*own, strict=True), average=average))
    targets = [scores for domain, scores in results["domains"].items() if domain != "source"]
    assert np.ptp(targets) > 1
    assert results["summary"]["all"] == pytest.approx(np.mean(targets))
    assert json.loads((workdir / "config.json").read_text())["train"]["epochs"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config=configs/seal_dsads.py"], "Set --config.data.root"),
        (
            ["--config=configs/seal_dsads.py", "--config.data.root=nowhere"],
            "nowhere, which is not a folder",
        ),
        (["--config=configs/seal_dsads.py", "--config.data.root=."], "Missing: dsads.npz"),
        (["--config=configs/seal_wach.py"], "seal_watch.py"),
        ([WATCH, "--config.method=sael"], "'sael'; the grid protocol has source_only,"),
        ([WATCH, "--config.method=musaco"], "the grid protocol has"),
        ([WATCH, "--config.train.epoch=3"], "Did you mean train.epochs?"),
        ([WATCH, "--config.train.epochs=many"], "train.epochs takes a value like 20"),
        ([WATCH, "--config.train.epochs=0"], "In train: epochs is 0"),
        ([WATCH, "--config.seal.separation=nan"], "In seal: separation is nan"),
        ([WATCH, "--config.seeds=1,1"], "distinct"),
        (["--config=grid.py", "--config.train.optimizer.rate=1e30"], "diverged at step"),
    ],
)
def test_a_mistake_gives_a_short_message_and_status_2(capsys, arguments, message):
    assert main(arguments) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1


def test_a_misspelt_key_in_a_config_file_is_refused(capsys):
    Path("typo.py").write_text(Path("grid.py").read_text().replace("data.prepare", "data.prepar"))
    assert main(["--config=typo.py"]) == 2
    assert "prepar" in capsys.readouterr().err


def test_a_batch_that_the_devices_do_not_divide_is_refused():
    process = command(
        WATCH, "--config.train.batch_size=50", JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu"
    )
    error = process.communicate()[1]
    assert process.returncode == 2
    assert error == "mmda: train.batch_size is 50, which 4 devices do not divide. Use 48 or 52.\n"


def test_help_imports_no_jax():
    process = command("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0 and "mmda_jax.cli" in imported
    assert not imported & {"jax", "numpy"}


def test_a_study_keeps_compiled_code_in_its_work_folder():
    Path("one.py").write_text(STUDY)
    process = command("study", "--config=one.py", "--workdir=work", PYTHONPATH=str(ROOT))
    assert process.communicate() and process.returncode == 0
    assert any(Path("work/cache/compiled").iterdir()) and not Path("runs").exists()


def test_a_work_folder_is_never_shared_by_two_settings_data_sets_or_runs(capsys):
    Path("data").mkdir()
    arguments = [
        "--config=grid.py",
        "--workdir=work",
        "--config.data.root=data",
        "--config.compare=false",
    ]
    assert main(arguments) == 0
    results = Path("work/results.json").read_text()
    assert main([*arguments, "--config.seal.separation=1"]) == 2
    assert "seal.separation: was 0.5, is now 1.0" in capsys.readouterr().err
    with FileLock("work/.lock"):
        assert main(arguments) == 2
    assert "Another run is using" in capsys.readouterr().err
    Path("data/new").touch()
    assert main(arguments) == 2
    assert "have changed" in capsys.readouterr().err
    assert Path("work/results.json").read_text() == results


def test_another_programs_config_is_not_overwritten():
    Path("config.json").write_text("{}")
    assert main(["--config=grid.py", "--workdir=."]) == 2
    assert Path("config.json").read_text() == "{}"


@pytest.mark.slow
def test_a_killed_run_ends_like_an_unbroken_one():
    arguments = ["--config=subjects.py", "--config.train.epochs=40"]
    process = command(*arguments, "--workdir=killed", "--config.checkpoint_seconds=0")
    while not any(Path("killed").glob("checkpoints/*/*/musaco/7")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert not Path("killed/results.json").exists()
    for workdir in ("killed", "whole"):
        assert main([*arguments, f"--workdir={workdir}"]) == 0
    for name in ("predictions.csv", "losses.csv"):
        assert Path("killed", name).read_text() == Path("whole", name).read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.py")), ids=lambda path: path.stem)
def test_every_bundled_config_is_valid(path):
    settings = resolve(load_config(f"configs/{path.name}").to_dict())
    assert path.stem.startswith((settings.options.method, f"manifest_{settings.options.protocol}"))


def test_overrides_keep_subjects_as_text():
    config = load_config(
        "configs/seal_watch.py", {"data.test_subjects": "(007, 'a')", "seeds": "5"}
    )
    assert (config.data.test_subjects, config.seeds) == (("007", "a"), (5,))
