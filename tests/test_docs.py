"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from mmda_jax import check, load_config
from mmda_jax.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_example_config_is_valid(tmp_path):
    ((_, code),) = blocks("configuration.md")
    (tmp_path / "example.py").write_text(code)
    assert "acc:askew" in check(load_config(tmp_path / "example.py"))


@pytest.mark.slow
def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks("own-data.md"):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            assert main(shlex.split(line)[1:]) == 0
    watch = names["watch"]
    truth = {name: watch.classes[y] for name, y in zip(watch.ids, watch.labels, strict=True)}
    answers = [line.split(",") for line in Path("answers.csv").read_text().splitlines()[1:]]
    assert sum(truth[name] == guess for name, guess, *_ in answers) > 0.6 * len(answers) > 0
