"""The same budget for every method of the subject protocol: one setting, three values.

Run it with --held-out to choose on source subjects that stand in for the targets.
"""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant, sweep

BUDGET = {
    "musaco.class_agnostic": (0.125, 0.5, 2.0),
    "musaco_uda.class_agnostic": (0.125, 0.5, 2.0),
    "dann.adversarial": (0.1, 0.3, 1.0),
    "cdan.adversarial": (0.1, 0.3, 1.0),
    "mmd.discrepancy": (0.1, 0.3, 1.0),
    "can.discrepancy": (0.1, 0.3, 1.0),
    "top_k.threshold": (0.8, 0.9, 0.97),
    "cmsda.contrastive": (0.1, 0.3, 1.0),
}


def variants(config: ConfigDict) -> list[Variant]:
    swept = [variant for key, values in BUDGET.items() for variant in sweep(key, values)]
    return [Variant("source_only", {"method": "source_only"}), *swept]


def get_study() -> Study:
    return Study(
        "Tuning", "configs/musaco_watch.py", variants, protocol="subjects", select="information"
    )
