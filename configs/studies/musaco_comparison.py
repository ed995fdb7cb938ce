"""MuSACo against each modality alone and every other method of the subject protocol."""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant, every_method


def variants(config: ConfigDict) -> list[Variant]:
    alone = [
        Variant(f"{name} only", {"method": "source_only", "source_only.modality": name})
        for name in config.modalities
    ]
    return alone + every_method(config)


def get_study() -> Study:
    return Study(
        "Methods on new subjects",
        "configs/musaco_watch.py",
        variants,
        protocol="subjects",
        references=True,
        by_domain=True,
    )
