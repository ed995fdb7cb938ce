"""The runs of seal_comparison.py, with each domain's score."""

from mmda_jax.study import Study, every_method


def get_study() -> Study:
    return Study(
        "Methods by domain", "configs/seal_watch.py", every_method, protocol="grid", by_domain=True
    )
