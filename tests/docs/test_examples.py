"""Every command and example in the docs runs. reader.py says how."""

from pathlib import Path

import pytest

from mmda_jax.methods.registry import BUILT_IN, METHODS
from tests.docs.pages import PAGES, ROOT, commands, examples
from tests.docs.reader import Reader

TUTORIAL = ROOT / "docs/own-data.md"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for name in set(METHODS) - BUILT_IN:
        del METHODS[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_is_one_that_the_reader_can_follow(page):
    for example in examples(page):
        if example.kind == "python":
            compile(example.code, example.place, "exec")
        elif example.kind == "shell":
            commands(example)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if p != TUTORIAL], ids=lambda page: page.name)
def test_every_example_runs(page, shared):
    reader = Reader(shared)
    for example in examples(page):
        reader.follow(example)


@pytest.mark.slow
def test_the_tutorial_learns_at_full_length(shared):
    reader = Reader(shared, shrink=False)
    for example in examples(TUTORIAL):
        reader.follow(example)
    watch = reader.names["watch"]
    truth = {name: watch.classes[y] for name, y in zip(watch.ids, watch.labels, strict=True)}
    answers = [line.split(",") for line in Path("answers.csv").read_text().splitlines()[1:]]
    assert sum(truth[name] == guess for name, guess, *_ in answers) > 0.6 * len(answers) > 0


@pytest.mark.parametrize(
    "text",
    [
        "```ruby\nputs 1\n```",
        "    mmda --help",
        "```sh\ncurl page\n```",
        "```sh\nmmda 'unclosed\n```",
        "```python\nimport mmda_jax.nothing\n```",
        "```python\ndef get_config(): ...\n```",
        "Run `sbatch job.sh`.",
        "Run `mmda --config=configs/seal_watch.py --config.nothing=1`.",
        "Run `mmda train`.",
        "Run `mmda check --nothing=FILE`.",
        'Run `pip install ".[nothing]"`.',
        "Run `make nothing`.",
    ],
)
def test_a_broken_or_unknown_example_fails(text, shared):
    page = Path("page.md")
    page.write_text(text)
    with pytest.raises((AssertionError, ImportError)):
        for example in examples(page):
            Reader(shared).follow(example)
