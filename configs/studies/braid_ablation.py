"""Braid without each of its parts."""

from ml_collections import ConfigDict

from mmda_jax.methods.braid import UNUSED
from mmda_jax.study import Study, Variant


def variants(config: ConfigDict) -> list[Variant]:
    parts = [part for part in config.braid if part not in UNUSED[config.protocol]]
    return [Variant("braid"), *(Variant(f"without {p}", {f"braid.{p}": "0"}) for p in parts)]


def get_study() -> Study:
    return Study(
        "Braid's ablation", "configs/seal_watch.py", variants, overrides={"method": "braid"}
    )
