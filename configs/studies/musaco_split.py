"""How much the rule that divides a target subject into adaptation and test samples matters."""

from ml_collections import ConfigDict

from mmda_jax.data.settings import SPLITS
from mmda_jax.study import Study, Variant


def variants(config: ConfigDict) -> list[Variant]:
    return [
        Variant(f"{method}, by {rule}", {"method": method, "data.split": rule}, group=rule)
        for rule in SPLITS
        for method in ("source_only", "musaco")
    ]


def get_study() -> Study:
    return Study("Splitting the targets", "configs/musaco_watch.py", variants, protocol="subjects")
