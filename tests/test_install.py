"""The package as users install it, run far from the checkout."""

import json
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_a_bundled_config(tmp_path, source):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    programs = tmp_path / "venv" / "bin"
    call(sys.executable, "-m", "venv", programs.parent)
    call(programs / "pip", "install", "--no-deps", package)
    # Borrow the dependencies. The checkout's own .pth file is not read this way.
    (packages,) = programs.parent.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])

    where = call(
        programs / "python", "-c", "import mmda_jax; print(mmda_jax.__file__)", cwd=tmp_path
    )
    assert where.startswith(str(packages))
    call(
        programs / "mmda", "--config=configs/seal_watch.py", "--config.train.epochs=3", cwd=tmp_path
    )
    results = json.loads((tmp_path / "runs/seal_watch/seal/results.json").read_text())
    assert results["summary"]["source"] > 50
