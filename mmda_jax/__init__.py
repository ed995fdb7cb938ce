"""Multimodal domain adaptation on JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmda_jax.config import default_config, load_config, modality, shift
    from mmda_jax.core import UserError
    from mmda_jax.data.table import Table
    from mmda_jax.experiment import run

__version__ = "0.1.0"
__all__ = ["Table", "UserError", "default_config", "load_config", "modality", "run", "shift"]

_HOMES = {"Table": "data.table", "UserError": "core", "run": "experiment"}


def __getattr__(name: str) -> Any:
    """Imports an export on first use, so that `mmda --help` and `mmda_jax.losses` stay quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'config')}"), name)
