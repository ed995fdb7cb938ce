"""What KNIFE makes the encoders minimise: mutual information, the printed loss, or nothing."""

from mmda_jax.study import Study, sweep


def get_study() -> Study:
    return Study(
        "KNIFE's loss",
        "configs/musaco_watch.py",
        lambda config: sweep("disentangle.knife", ("off", "mi", "literal")),
        protocol="subjects",
        measures=("identity_probe",),
    )
