"""Follows a page as its reader would, in the current folder and in this process.

Python blocks run as written. `mmda` commands run with one seed and a few steps, and a study
checks all its variants and trains one. Miniatures stand in for the licensed data, and
$MMDA_DATA for `DATA`. The methods below say why a few commands are checked and not run.
"""

import contextlib
import functools
import importlib.util
import io
import itertools
import os
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from mmda_jax import check, load_config, run_study
from mmda_jax.cli import main
from mmda_jax.miniatures import MINIATURES, write_miniature
from mmda_jax.study.definition import load_study
from tests.docs.pages import ROOT, Example, commands

# A study becomes one of so many workers that it trains one run: the third, unless the command
# names a worker. tests/methods trains every method.
WORKER, WORKERS = 2, 1000


class Reader:
    """`shared` keeps the miniatures and the cache from page to page."""

    def __init__(self, shared: Path, shrink: bool = True) -> None:
        self.shared, self.shrink, self.names = shared, shrink, {}
        (shared / "cache").mkdir(exist_ok=True)
        Path("runs").mkdir()
        Path("runs/cache").symlink_to(shared / "cache")

    def follow(self, example: Example) -> None:
        try:
            getattr(self, f"_{example.kind}")(example)
            failures = [path.read_text() for path in Path().glob("**/failure.txt")]
            assert not failures, "A study's run failed."
        except BaseException as error:
            error.add_note(f"In the example at {example.place}:\n{example.code}")
            raise

    def _python(self, example: Example) -> None:
        """A block that starts with a file's name as a comment is saved, and is then loaded."""
        named = re.match(r"# (\w+\.py)\n", example.code)
        if not named:
            assert not re.search(r"def get_(config|study)", example.code), "Name the file."
            exec(compile(example.code, example.place, "exec"), self.names)
            return
        Path(named[1]).write_text(example.code, encoding="utf-8")
        defined = runpy.run_path(named[1])
        if "get_config" in defined:
            check(load_config(named[1]))
        if "get_study" in defined:
            overrides = _few_steps(load_config(load_study(named[1]).base).protocol)
            run_study(named[1], overrides=overrides, worker=(WORKER, WORKERS))

    def _shell(self, example: Example) -> None:
        for program, *arguments in commands(example):
            getattr(self, Path(program).name)(*arguments)

    def _synopsis(self, example: Example) -> None:
        """It has placeholders, so its subcommand and flags are looked up in the help."""
        words = [word.strip("[]") for word in example.code.split()]
        while "=" in words[0] or words[0] in ("srun", "mpirun"):
            words.pop(0)
        if words[:2] == ["python", "run.py"]:
            words[:2] = ["mmda"]
        length = 3 if words[:2] == ["python", "-m"] else 1
        while length < len(words) and re.fullmatch("[a-z]+", words[length]):
            length += 1
        _require_flags(words[length:], _help(*words[:length]))

    def mmda(self, *arguments: str) -> None:
        given = dict(word.split("=", 1) for word in arguments if re.match("--.*=", word))
        extra = []
        if arguments[0] == "convert":
            _write_checkpoint(arguments[1])
        if (manifest := given.get("--config.data.manifest")) and not Path(manifest).exists():
            _write_manifest(Path(manifest))
        if config := given.get("--config"):
            if arguments[0] == "study":
                config = given.get("--base") or load_study(config).base
                worker = given.get("--worker", str(WORKER)).partition("/")[0]
                extra += [f"--worker={worker}/{WORKERS}"]
            if Path(config).stem in MINIATURES:
                extra += _miniature(Path(config).stem, self.shared)
            elif any(value.startswith("DATA/") for value in given.values()):
                _link_data()
            if self.shrink:
                overrides = _few_steps(load_config(config).protocol)
                extra += [f"--config.{key}={value}" for key, value in overrides.items()]
            extra += ["--config.cache=runs/cache"]
        assert main([*arguments, *extra]) == 0

    def python(self, *arguments: str) -> None:
        if arguments[0] == "run.py":
            self.mmda(*arguments[1:])
            return
        # Benchmarks take long and need a quiet machine, so their arguments are only parsed.
        flag, module, *rest = arguments
        assert flag == "-m" and module.partition(".")[0] == "benchmarks"
        assert importlib.util.find_spec(module), f"There is no {module}."
        if module == "benchmarks":
            for script in ("grid.py", "subjects.py"):
                Path(script).touch()
            with mock.patch("sys.argv", [module, *rest, "--yardstick=."]):
                importlib.import_module("benchmarks.__main__").parse()
        elif rest:
            _require_flags(rest, _help("python", flag, module))

    def srun(self, *arguments: str) -> None:
        """There is no Slurm here, so one process runs. tests/training/test_hosts.py joins two."""
        assert "--distributed" in arguments and "--distributed" in _help("mmda")
        program, *rest = (word for word in arguments if word != "--distributed")
        getattr(self, program)(*rest)

    def pip(self, verb: str, *packages: str) -> None:
        """It would change this environment. tests/test_install.py installs the package."""
        assert verb == "install"
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        extras = project["optional-dependencies"]
        known = {".", *(f".[{name}]" for name in extras), *itertools.chain(*extras.values())}
        assert set(packages) <= known

    def make(self, target: str) -> None:
        """CI runs it beside these tests."""
        assert f"\nmake {target}\n" in (ROOT / ".ci/run").read_text(encoding="utf-8")

    def run(self) -> None:
        """`.ci/run` is what runs these tests."""
        assert os.access(ROOT / ".ci/run", os.X_OK)

    def pytest(self, *arguments: str) -> None:
        """CI runs every test once, so here the command only has to select some."""
        _output(sys.executable, "-m", "pytest", "--collect-only", *arguments)


def _require_flags(words: list[str], usage: str) -> None:
    for flag in (word.partition("=")[0] for word in words if word.startswith("-")):
        assert re.search(rf"{flag}\b", usage) or flag.startswith("--config."), flag


def _few_steps(protocol: str) -> dict[str, str]:
    stages = ("train", "source") if protocol == "subjects" else ("train",)
    keys = [f"{stage}.{key}" for stage in stages for key in ("epochs", "steps_per_epoch")]
    return {"seeds": "0", **dict.fromkeys(keys, "2")}


@functools.cache
def _miniature(name: str, shared: Path) -> list[str]:
    return write_miniature(name, shared / name)[1:]


def _link_data() -> None:
    if not Path("DATA").exists():
        Path("DATA").symlink_to(os.environ["MMDA_DATA"])


def _write_checkpoint(path: str) -> None:
    import torch

    torch.save({"model": {"weight": torch.ones(2)}}, path)


def _write_manifest(path: Path) -> None:
    """The reader's own data: four labelled people and a new one, with two sensors."""
    rng, lines = np.random.default_rng(0), ["label,subject,left,right"]
    for row in range(200):
        for side in ("left", "right"):
            np.save(path.with_name(f"{side}{row}.npy"), rng.normal(row % 2, 1, 4))
        lines.append(f"{row % 2 if row < 160 else ''},{row // 40},left{row}.npy,right{row}.npy")
    path.write_text("\n".join(lines))


@functools.cache
def _help(program: str, *arguments: str) -> str:
    if program != "mmda":
        return _output(Path(sys.executable).with_name(program), *arguments, "--help")
    with contextlib.redirect_stdout(io.StringIO()) as text, pytest.raises(SystemExit):
        main([*arguments, "--help"])
    assert text.getvalue().startswith(" ".join(["usage: mmda", *arguments]))
    return text.getvalue()


def _output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
