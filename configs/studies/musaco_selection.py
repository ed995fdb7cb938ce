"""The score that a source subject needs, as in Tables 6 and 7 of MuSACo's supplement."""

from mmda_jax.study import Study, sweep


def get_study() -> Study:
    return Study(
        "MuSACo's source selection",
        "configs/musaco_watch.py",
        lambda config: sweep("musaco.selection_threshold", [step / 20 for step in range(21)]),
        protocol="subjects",
        measures=("sources_kept",),
    )
