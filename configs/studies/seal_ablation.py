"""SEAL's losses, added one step at a time."""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant

SWITCHED_OFF = {
    "TAS": ("separation", "augmentation", "decorrelation", "pseudo_label"),
    "+ SEP + AUG": ("decorrelation", "pseudo_label"),
    "+ DEC": ("pseudo_label",),
    "+ PLS": (),
}


def variants(config: ConfigDict) -> list[Variant]:
    return [
        Variant(name, {"method": "seal"} | {f"seal.{weight}": 0.0 for weight in weights})
        for name, weights in SWITCHED_OFF.items()
    ]


def get_study() -> Study:
    return Study("SEAL's ablation", "configs/seal_watch.py", variants, protocol="grid")
