"""The weight of the per-modality heads while adapting."""

from mmda_jax.study import Study, sweep


def get_study() -> Study:
    return Study(
        "The unimodal heads' weight",
        "configs/musaco_watch.py",
        lambda config: sweep("musaco.unimodal", (0.0, 0.5, 1.0)),
        protocol="subjects",
    )
