"""The same budget for every method of the grid protocol: one setting, three values.

Run it with --held-out to choose on source subjects that stand in for the targets.
"""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant, sweep

BUDGET = {
    "seal.pseudo_label": (0.05, 0.2, 0.8),
    "dann.adversarial": (0.1, 0.3, 1.0),
    "cdan.adversarial": (0.1, 0.3, 1.0),
    "ita.reversal": (0.05, 0.2, 1.0),
    "ccl.adversarial": (0.1, 1.0, 3.0),
    "daln.discrepancy": (0.1, 0.3, 1.0),
    "dada.domain": (0.1, 0.3, 0.99),
    "pcl.contrastive": (0.02, 0.05, 0.2),
    "fdd.discrepancy": (0.5, 2.0, 5.75),
    "a3d2.adversarial": (0.3, 1.0, 3.0),
}


def variants(config: ConfigDict) -> list[Variant]:
    swept = [variant for key, values in BUDGET.items() for variant in sweep(key, values)]
    return [Variant("source_only", {"method": "source_only"}), *swept]


def get_study() -> Study:
    return Study("Tuning", "configs/seal_watch.py", variants, protocol="grid", select="information")
