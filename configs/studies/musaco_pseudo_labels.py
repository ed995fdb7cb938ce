"""Each target's pseudo-label accuracy by epoch, as in Figure 3 of MuSACo's supplement."""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant


def variants(config: ConfigDict) -> list[Variant]:
    return [
        Variant(name, {"method": "musaco", "musaco.fused_agrees": agrees})
        for name, agrees in (("the fused head agrees", True), ("dominant modality alone", False))
    ]


def get_study() -> Study:
    return Study(
        "MuSACo's pseudo-labels",
        "configs/musaco_watch.py",
        variants,
        protocol="subjects",
        by_epoch=True,
    )
