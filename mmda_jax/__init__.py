"""Multimodal domain adaptation on JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmda_jax.config import default_config, default_modalities, load_config, modality, shift
    from mmda_jax.core import Audio, UserError
    from mmda_jax.data.table import Table
    from mmda_jax.experiment import check, prepare, run
    from mmda_jax.export import Export
    from mmda_jax.methods.registry import register_method
    from mmda_jax.personalise import adapt
    from mmda_jax.predictor import Predictor
    from mmda_jax.study import Study, Variant, run_study

__version__ = "0.2.0"
__all__ = [
    "Audio",
    "Export",
    "Predictor",
    "Study",
    "Table",
    "UserError",
    "Variant",
    "adapt",
    "check",
    "default_config",
    "default_modalities",
    "load_config",
    "modality",
    "prepare",
    "register_method",
    "run",
    "run_study",
    "shift",
]

_EXPORTS = {
    "config": ("default_config", "default_modalities", "load_config", "modality", "shift"),
    "core": ("Audio", "UserError"),
    "data.table": ("Table",),
    "experiment": ("check", "prepare", "run"),
    "export": ("Export",),
    "methods.registry": ("register_method",),
    "personalise": ("adapt",),
    "predictor": ("Predictor",),
    "study": ("Study", "Variant", "run_study"),
}


def __getattr__(name: str) -> Any:
    """Imports an export on first use, so that `mmda --help` and `mmda_jax.losses` stay quick."""
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
