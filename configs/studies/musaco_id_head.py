"""The three readings of what the identity head does."""

from mmda_jax.study import Study, sweep


def get_study() -> Study:
    return Study(
        "The identity head's role",
        "configs/musaco_watch.py",
        lambda config: sweep("disentangle.id_head", ("probe", "confusion", "condition")),
        protocol="subjects",
        measures=("identity_probe",),
    )
