"""SEAL against every other method of the grid protocol."""

from mmda_jax.study import Study, every_method


def get_study() -> Study:
    return Study(
        "Methods under shifted modalities",
        "configs/seal_watch.py",
        every_method,
        protocol="grid",
        references=True,
    )
