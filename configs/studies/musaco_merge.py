"""How the modalities' scores for a source subject combine."""

from mmda_jax.study import Study, sweep


def get_study() -> Study:
    return Study(
        "Merging selection scores",
        "configs/musaco_watch.py",
        lambda config: sweep("musaco.merge", ("max", "mean")),
        protocol="subjects",
        measures=("sources_kept",),
    )
