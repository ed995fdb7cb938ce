"""Fusion, top-k and MuSACo with a ViT for the faces, as in Tables 15 to 18 of the supplement."""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant


def variants(config: ConfigDict) -> list[Variant]:
    return [Variant(name, {"method": name}) for name in ("source_only", "top_k", "musaco")]


def get_study() -> Study:
    return Study(
        "Fusion, top-k and MuSACo",
        "configs/musaco_biovid_vit.py",
        variants,
        protocol="subjects",
        references=True,
        by_domain=True,
    )
