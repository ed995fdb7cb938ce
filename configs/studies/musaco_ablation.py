"""The adaptation losses, each with weight 1 or 0, as in Table 11 of MuSACo's supplement."""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant

LOSSES = ("target", "class_aware", "class_agnostic")
SWITCHED_ON = {
    "source": (),
    "+ target": ("target",),
    "+ target + class-aware": ("target", "class_aware"),
    "+ target + class-agnostic": ("target", "class_agnostic"),
    "all": LOSSES,
}


def variants(config: ConfigDict) -> list[Variant]:
    return [
        Variant(name, {"method": "musaco"} | {f"musaco.{x}": float(x in on) for x in LOSSES})
        for name, on in SWITCHED_ON.items()
    ]


def get_study() -> Study:
    return Study("MuSACo's ablation", "configs/musaco_watch.py", variants, protocol="subjects")
