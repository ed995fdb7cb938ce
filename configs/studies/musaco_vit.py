"""ViT in place of the image encoder, as in Tables 15 to 18 of MuSACo's supplement."""

from ml_collections import ConfigDict

from mmda_jax.core import require
from mmda_jax.study import Study, Variant

IMAGE_ENCODERS = ("resnet", "apvit", "vit", "image")


def variants(config: ConfigDict) -> list[Variant]:
    visual = [m for m, own in config.modalities.items() if own.encoder.kind in IMAGE_ENCODERS]
    require(bool(visual), "This study needs a base with images or video. Give another --base.")
    vit = {}
    for name in visual:
        encoder, prefix = config.modalities[name].encoder, f"modalities.{name}.encoder"
        vit[f"{prefix}.kind"] = "vit"
        vit |= {f"{prefix}.{key}": encoder[key] for key in ("head", "width") if key in encoder}
    return [Variant(name, vit | {"method": name}) for name in ("source_only", "top_k", "musaco")]


def get_study() -> Study:
    return Study(
        "MuSACo with ViT", "configs/musaco_biovid.py", variants, protocol="subjects", by_domain=True
    )
