"""The confidence that a pseudo-label needs at first, as in Table 8 of MuSACo's supplement."""

from mmda_jax.study import Study, sweep


def get_study() -> Study:
    return Study(
        "MuSACo's starting threshold",
        "configs/musaco_watch.py",
        lambda config: sweep("musaco.threshold", (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)),
        protocol="subjects",
    )
