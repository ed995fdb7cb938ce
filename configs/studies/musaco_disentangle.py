"""The source model with KNIFE and the identity head added, as in Table 9 of the supplement."""

from ml_collections import ConfigDict

from mmda_jax.study import Study, Variant

STEPS = {
    "class head": {"disentangle.knife": "off", "disentangle.id_head": "probe"},
    "+ KNIFE": {"disentangle.knife": "mi", "disentangle.id_head": "probe"},
    "+ identity head": {"disentangle.knife": "mi", "disentangle.id_head": "confusion"},
}


def variants(config: ConfigDict) -> list[Variant]:
    return [
        Variant(
            f"{modality or 'fused'}: {step}",
            {"method": "source_only", "source_only.modality": modality} | settings,
            group=modality,
        )
        for modality in [*config.modalities, ""]
        for step, settings in STEPS.items()
    ]


def get_study() -> Study:
    return Study(
        "Disentangling identity",
        "configs/musaco_watch.py",
        variants,
        protocol="subjects",
        measures=("identity_probe",),
    )
