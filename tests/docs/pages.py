"""Finds the commands and examples in README.md and docs/."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = ("make", "mmda", "pip", "pytest", "python", "srun", ".ci/run")

_LANGUAGES = {"sh": "shell", "bash": "shell", "python": "python", "bibtex": None, "text": None}
# A word and an argument, perhaps after variables. Names, calls and formulas do not look so.
_COMMAND = re.compile(r"([A-Z_]+=\S+ )*(\.ci/run$|[a-z.][\w./-]* [\w.\"-])")
# Capitals stand for what the reader fills in. Those in STAND_INS have a value here.
_PLACEHOLDER = re.compile(r"…|(?<![\w$-])[A-Z]+\b(?![_=])")
STAND_INS = {"--base=CONFIG": "--base=configs/seal_watch.py"}


class Example(NamedTuple):
    """`kind` is "python", "shell", or "synopsis" for a command that lacks its arguments."""

    kind: str
    code: str
    place: str


def tokens(page: Path):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page: Path) -> list[str]:
    """The page's inline code."""
    inline = (child for token in tokens(page) for child in token.children or ())
    return [child.content for child in inline if child.type == "code_inline"]


def examples(page: Path) -> Iterator[Example]:
    """The page's blocks and inline commands, in the order of reading."""
    for token in tokens(page):
        place = f"{page.name}:{token.map[0] + 1}" if token.map else page.name
        if token.type in ("fence", "code_block"):
            assert token.info in _LANGUAGES, f"{place}: mark the block as one of {[*_LANGUAGES]}."
            if kind := _LANGUAGES[token.info]:
                yield Example(kind, token.content, place)
        for child in token.children or ():
            if child.type == "code_inline" and _COMMAND.match(child.content):
                code = " ".join(STAND_INS.get(word, word) for word in child.content.split())
                partial = _PLACEHOLDER.search(code) or re.fullmatch(r"mmda \w+|python run.py", code)
                yield Example("synopsis" if partial else "shell", code, place)


def commands(example: Example) -> list[list[str]]:
    """The commands that bash makes of a shell example, after loops, quotes and variables.

    Each of PROGRAMS only prints its arguments, and any other program is an error.
    """
    recorders = [f'{name}() {{ record {name} "$@"; }}' for name in PROGRAMS]
    record = "record() { local IFS=$'\\t'; echo \"$*\"; }"
    script = "\n".join(["set -eu; PATH=/nonexistent", record, *recorders, example.code])
    done = subprocess.run(
        ["bash", "-c", script],
        env={"DATA": "DATA", "SCRATCH": "scratch", "MMDA_DATA": "DATA"},
        capture_output=True,
        text=True,
    )
    assert not done.returncode and not done.stderr, f"{example.place}: {done.stderr}"
    assert done.stdout, f"{example.place} runs nothing."
    return [line.split("\t") for line in done.stdout.splitlines()]
