"""Braid without each of its parts."""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant


def variants(config: ConfigDict) -> list[Variant]:
    without = [Variant(f"without {part}", {f"braid.{part}": "0"}) for part in config.braid]
    return [Variant("braid"), *without]


def get_study() -> Study:
    return Study(
        "Braid's ablation", "configs/seal_watch.py", variants, overrides={"method": "braid"}
    )
