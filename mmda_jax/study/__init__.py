"""Many runs, one table: `mmda study`."""

from mmda_jax.study.command import run_study
from mmda_jax.study.definition import Study, Variant, every_method, sweep

__all__ = ["Study", "Variant", "every_method", "run_study", "sweep"]
