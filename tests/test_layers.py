"""Imports point one way, so that methods have no path to files or held-out labels."""

import ast
from pathlib import Path

import mmda_jax

LEVELS = [
    {"core"},
    {"ops", "storage", "files"},
    {"losses", "models", "data"},
    {"methods", "training", "evaluation"},
    {"settings"},
    {"config", "inputs", "saved_model", "miniatures"},
    {"trial", "predictor", "workdir"},
    {"assessment", "export"},
    {"experiment"},
    {"study", "personalise"},
    {"cli", "__init__"},
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}
PACKAGE = Path(mmda_jax.__file__).parent


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, *rest = (prefix + alias.name).split(".")
                if top == "mmda_jax" and rest not in ([], ["__version__"]):
                    yield rest[0]


def test_imports_point_down():
    edges = {
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), part)
        for path in PACKAGE.rglob("*.py")
        for part in imported_parts(path)
    }
    assert ("methods", "losses") in edges
    assert not [(a, b) for a, b in edges if a != b and LEVEL[a] <= LEVEL[b]]
    assert not edges & {("methods", "data"), ("methods", "files"), ("methods", "storage")}
