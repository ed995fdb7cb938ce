"""The three loss weights in turn, as in Table 5 of MuSACo's supplement.

All start at 1, and a weight that has had its turn keeps the paper's best value.
"""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant, sweep

VALUES = (0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0, 2.0, 5.0)


def variants(config: ConfigDict) -> list[Variant]:
    ones = {"musaco.target": 1.0, "musaco.class_aware": 1.0, "musaco.class_agnostic": 1.0}
    return [
        *sweep("musaco.target", VALUES, ones),
        *sweep("musaco.class_aware", VALUES, ones),
        *sweep("musaco.class_agnostic", VALUES, ones | {"musaco.class_aware": 0.1}),
    ]


def get_study() -> Study:
    return Study(
        "MuSACo's loss weights",
        "configs/musaco_watch.py",
        variants,
        protocol="subjects",
        overrides={"train.epochs": 10},
    )
