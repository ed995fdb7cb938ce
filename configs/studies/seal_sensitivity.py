"""Each of SEAL's three weights, from a hundredth to a hundred times the base's value."""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant, sweep

FACTORS = (0.01, 0.1, 1, 10, 100)


def variants(config: ConfigDict) -> list[Variant]:
    return [
        variant
        for weight in ("separation", "decorrelation", "pseudo_label")
        for variant in sweep(f"seal.{weight}", [config.seal[weight] * f for f in FACTORS])
    ]


def get_study() -> Study:
    return Study("SEAL's sensitivity", "configs/seal_watch.py", variants, protocol="grid")
