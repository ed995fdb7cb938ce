"""The studies in configs/studies/, and the method in docs/extending.md."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from mmda_jax import load_config, run, run_study
from mmda_jax.config import override
from mmda_jax.methods.registry import METHODS
from mmda_jax.study.definition import load_study
from mmda_jax.study.runs import plan_runs
from mmda_jax.training.trainer import StageRun
from tests import synthetic
from tests.study import small

ROOT = Path(__file__).parents[2]
STUDIES = sorted(ROOT.glob("configs/studies/*.py"))


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_variants_resolve_and_are_documented(path, tmp_path):
    study = load_study(path)
    config = load_config(study.base, study.overrides)
    assert study.protocol in ("", config.protocol)
    # An edit needs the base's own data.
    variants = [replace(variant, edit=None) for variant in study.variants(config)]
    runs = plan_runs(variants, config, synthetic.table(), tmp_path)
    assert len({run.folder for run in runs}) > 1
    assert f"`{path.stem}`" in (ROOT / "docs/studies.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["seal_tuning", "musaco_tuning"])
def test_every_method_has_the_same_tuning_budget(name):
    study = load_study(f"configs/studies/{name}.py")
    config = load_config(study.base)
    tuned = [variant.overrides["method"] for variant in study.variants(config)]
    expected = {name for name, method in METHODS.items() if config.protocol in method.protocols}
    # Braid is tuned by studies of its own.
    expected = {name for name in expected - {"oracle", "source_only"} if "braid" not in name}
    assert {name: tuned.count(name) for name in expected} == dict.fromkeys(expected, 3)


@pytest.fixture
def tutorial(tmp_path):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(code.splitlines()) < 60
    path = tmp_path / "infomax.py"
    path.write_text(code, encoding="utf-8")
    assert load_config(path).method == "infomax"
    yield path
    del METHODS["infomax"]


def test_the_tutorials_method_trains_and_resumes(tutorial, tmp_path, monkeypatch):
    config, table = synthetic.config("grid", "infomax", compare=False), synthetic.table()
    override(config, {"report": False, "save_model": False})
    whole = run(config, tmp_path / "whole", table)
    assert whole["summary"]["all"] > 90

    steps, starts = StageRun.steps, []

    def interrupted_once(self):
        starts.append(self.done)
        for _ in steps(self):
            yield
            if self.done == 3:
                raise KeyboardInterrupt

    monkeypatch.setattr(StageRun, "steps", interrupted_once)
    config.checkpoint_seconds = 0.0
    with pytest.raises(KeyboardInterrupt):
        run(config, tmp_path / "broken", table)
    config.checkpoint_seconds = 60.0
    assert run(config, tmp_path / "broken", table) == whole
    assert starts == [0, 3]


def test_the_tutorials_method_appears_in_tables(tutorial, tmp_path):
    arguments = {"base": small.config(), "overrides": {"seeds": "0"}, "table": synthetic.table()}
    run_study(tutorial, tmp_path, **arguments)
    (results,) = tmp_path.glob("runs/infomax-*/results.json")
    score = json.loads(results.read_text())["summary"]["all"]
    assert float(small.lines(tmp_path, "infomax")["infomax"]["all mean"]) == score

    comparison = load_study("configs/studies/seal_comparison.py")
    names = [variant.name for variant in comparison.variants(load_config(tutorial))]
    assert names[-2:] == ["infomax", "oracle"]
